//! The code with which a paid order is redeemed: `7K2M-Q9XD-4TBE`, which is 60 random bits.

/// Crockford's Base32. It has no I, L, O or U, which are easily misread.
const ALPHABET: &[u8; 32] = b"0123456789ABCDEFGHJKMNPQRSTVWXYZ";
const LENGTH: usize = 12;

pub(super) fn generate() -> String {
    canonical(&String::from_iter([(); LENGTH].map(|()| char::from(ALPHABET[rand::random_range(0..ALPHABET.len())]))))
}

/// The stored form of a code as somebody typed it, in any case and with any spaces and hyphens.
pub(super) fn canonical(typed: &str) -> String {
    let plain = typed.to_uppercase().replace(['I', 'L'], "1").replace('O', "0");
    let letters = Vec::from_iter(plain.chars().filter(|letter| !letter.is_whitespace() && *letter != '-'));
    Vec::from_iter(letters.chunks(4).map(String::from_iter)).join("-")
}
