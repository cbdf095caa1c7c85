//! The rule for a secret in the configuration, from which keys are derived.

const MIN_LENGTH: usize = 16;

pub(crate) fn check(secret: Option<&str>) -> Result<(), String> {
    match secret {
        Some(secret) if secret.len() < MIN_LENGTH => {
            Err(format!("needs at least {MIN_LENGTH} characters: try `openssl rand -hex 32`"))
        }
        _ => Ok(()),
    }
}
