//! The dashboard and the metrics behind it.
