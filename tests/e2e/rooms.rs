//! Waiting rooms.

/// Makes two tests of each `async fn(Store)`.
macro_rules! on_both_stores {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use crate::rooms::venue::Store;

            #[tokio::test]
            async fn on_one_node() {
                super::$test(Store::Local).await;
            }

            #[tokio::test]
            async fn on_a_fleet() {
                super::$test(Store::Redis).await;
            }
        }
    )+};
}

mod failures;
mod line;
mod pages;
mod passes;
mod sale;
mod venue;
