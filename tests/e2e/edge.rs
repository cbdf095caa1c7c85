//! Guards, limits and static files.
