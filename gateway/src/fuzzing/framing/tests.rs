use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::*;

/// The framing header, the body on the wire, and what that should decode to.
fn framed_body() -> impl Strategy<Value = (String, Vec<u8>, Decoded)> {
    let pieces =
        prop::collection::vec((prop::collection::vec(any::<u8>(), 1..40), select(&["", ";a=b", ";x"][..])), 0..5);
    (pieces, any::<bool>(), any::<bool>()).prop_map(|(pieces, is_chunked, has_trailers)| {
        let data: Vec<u8> = pieces.iter().flat_map(|(piece, _)| piece.clone()).collect();
        if !is_chunked {
            return (
                format!("Content-Length: {}\r\n", data.len()),
                data.clone(),
                Decoded { data, ..Decoded::default() },
            );
        }
        let mut wire = Vec::new();
        for (piece, extension) in &pieces {
            wire.extend([format!("{:X}{extension}\r\n", piece.len()).as_bytes(), piece, b"\r\n"].concat());
        }
        let trailers = has_trailers.then(|| b"X-Sum: 1\r\n".to_vec());
        wire.extend([b"0\r\n", trailers.as_deref().unwrap_or_default(), b"\r\n"].concat());
        ("Transfer-Encoding: chunked\r\n".into(), wire, Decoded { data, trailers, left: 0 })
    })
}

/// Places in a message, and what to put there instead of the next 0 to 2 bytes.
fn edits() -> impl Strategy<Value = Vec<(Index, usize, &'static str)>> {
    const WORDS: [&str; 16] = [
        "",
        "\r",
        "\n",
        "\r\n",
        " ",
        "\t",
        "0",
        "-1",
        ",",
        ";",
        "\r\nContent-Length: 3",
        "\r\nTransfer-Encoding: chunked",
        "\r\nTransfer-Encoding: gzip",
        "\r\nTransfer-Encoding: identity",
        "identity, ",
        "\r\nConnection: close",
    ];
    prop::collection::vec((any::<Index>(), 0..3usize, select(&WORDS[..])), 1..3)
}

fn edited(mut message: Vec<u8>, edits: &[(Index, usize, &str)]) -> Vec<u8> {
    for (place, length, word) in edits {
        let start = place.index(message.len());
        message.splice(start..message.len().min(start + length), word.bytes());
    }
    message
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, ..crate::seeded() })]

    #[test]
    fn both_parsers_read_a_response_alike_even_after_damage(
        (framing, wire, expected) in framed_body(),
        interim in select(&["", "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n"][..]),
        status in select(&[200, 404, 503][..]),
        edits in edits(),
    ) {
        let message = [format!("{interim}HTTP/1.1 {status} X\r\n{framing}\r\n").into_bytes(), wire].concat();
        prop_assert_eq!(response(&message), Some((expected, true)));
        response(&edited(message, &edits));
    }

    #[test]
    fn both_parsers_read_a_request_alike_even_after_damage(
        (framing, wire, expected) in framed_body(),
        method in select(&["POST", "PUT", "DELETE", "REPORT"][..]),
        edits in edits(),
    ) {
        let message = [format!("{method} /a?b HTTP/1.1\r\nHost: a\r\n{framing}\r\n").into_bytes(), wire].concat();
        prop_assert_eq!(request(&message), Some(expected));
        request(&edited(message, &edits));
    }
}
