//! The freshness checker and the fault drill.
