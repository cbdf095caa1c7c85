//! Guards: bloom filters of the ids that exist.
