//! HTTP/2 from end to end: without TLS, to origins, for gRPC, and under floods of frames.

/// Makes two tests of each `async fn(Transport)`, one without TLS and one with it.
macro_rules! on_both_transports {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use crate::http2::site::Transport;

            #[tokio::test]
            async fn in_cleartext() {
                super::$test(Transport::Cleartext).await;
            }

            #[tokio::test]
            async fn over_tls() {
                super::$test(Transport::Tls).await;
            }
        }
    )+};
}

mod cleartext;
mod endings;
mod floods;
mod frames;
mod grpc;
mod heads;
mod message;
mod mock_origin;
mod origin_faults;
mod origins;
mod site;
