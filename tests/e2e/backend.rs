//! The backend's shops and logins.
