//! Chromium, driven over WebDriver.
