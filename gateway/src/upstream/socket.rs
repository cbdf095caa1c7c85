//! The byte stream of a connection to a server.

use pingora::protocols::Stream;
use tokio::net::TcpStream;
use tokio_util::either::Either;

/// Plain TCP, or Pingora's stream for TLS and Unix sockets. That stream reads the clock around every wait.
pub(crate) type Socket = Either<TcpStream, Stream>;
