//! The byte stream of a client connection.

use pingora::protocols::Stream;
use tokio::net::TcpStream;
use tokio_util::either::Either;

/// Plain TCP, or Pingora's stream for TLS. That stream reads the clock around every wait, and hides its descriptor.
pub(crate) type Socket = Either<TcpStream, Stream>;
