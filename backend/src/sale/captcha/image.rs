//! Draws the captcha image: tilted, wavy digits, crossed by random lines.

use std::f32::consts::TAU;

use rand::Rng;

const WIDTH: usize = 200;
const HEIGHT: usize = 70;

type Point = (f32, f32);

/// Each digit as one stroke through a grid 4 wide and 8 high.
const STROKES: [&[(u8, u8)]; 10] = [
    &[(2, 0), (1, 0), (0, 2), (0, 6), (1, 8), (3, 8), (4, 6), (4, 2), (3, 0), (2, 0)],
    &[(1, 2), (2, 0), (2, 8), (1, 8), (3, 8)],
    &[(0, 2), (1, 0), (3, 0), (4, 2), (3, 4), (0, 8), (4, 8)],
    &[(0, 1), (1, 0), (3, 0), (4, 2), (2, 4), (4, 5), (4, 7), (2, 8), (0, 7)],
    &[(3, 8), (3, 0), (0, 6), (4, 6)],
    &[(4, 0), (1, 0), (0, 4), (2, 3), (4, 4), (4, 7), (2, 8), (0, 7)],
    &[(3, 0), (1, 1), (0, 4), (0, 7), (2, 8), (4, 7), (4, 5), (2, 4), (0, 5)],
    &[(0, 0), (4, 0), (1, 8)],
    &[(2, 4), (0, 2), (1, 0), (3, 0), (4, 2), (0, 6), (1, 8), (3, 8), (4, 6), (2, 4)],
    &[(4, 3), (2, 4), (0, 3), (0, 1), (2, 0), (4, 1), (4, 4), (3, 7), (1, 8)],
];

/// A greyscale PNG of `digits`, each from 0 to 9.
pub(super) fn draw(digits: &[u8], rng: &mut impl Rng) -> Result<Vec<u8>, png::EncodingError> {
    let mut canvas = Canvas {
        pixels: (0..WIDTH * HEIGHT).map(|_| if rng.random_ratio(1, 25) { 150 } else { 245 }).collect(),
        phase: rng.random_range(0.0..TAU),
    };
    let pitch = WIDTH as f32 / (digits.len() + 1) as f32;
    for (place, &digit) in digits.iter().enumerate() {
        let centre = (pitch * (place + 1) as f32 + rng.random_range(-3.0..3.0), rng.random_range(28.0..42.0));
        let (sin, cos) = rng.random_range(-0.3..0.3_f32).sin_cos();
        let scale = rng.random_range(4.2..5.4);
        let points = STROKES[usize::from(digit)].iter().map(|&(x, y)| {
            let (x, y) = ((f32::from(x) - 2.0) * scale, (f32::from(y) - 4.0) * scale);
            (centre.0 + x * cos - y * sin, centre.1 + x * sin + y * cos)
        });
        canvas.stroke(&points.collect::<Vec<_>>(), 2.2);
    }
    for _ in 0..3 {
        let noise = [0, WIDTH / 2, WIDTH].map(|x| (x as f32, rng.random_range(5.0..HEIGHT as f32 - 5.0)));
        canvas.stroke(&noise, 1.0);
    }

    let mut file = Vec::new();
    let mut writer = png::Encoder::new(&mut file, WIDTH as u32, HEIGHT as u32).write_header()?;
    writer.write_image_data(&canvas.pixels)?;
    writer.finish()?;
    Ok(file)
}

struct Canvas {
    pixels: Vec<u8>,
    /// The phase of the sine wave that distorts every stroke.
    phase: f32,
}

impl Canvas {
    fn stroke(&mut self, points: &[Point], radius: f32) {
        for (from, to) in points.iter().zip(&points[1..]) {
            let steps = (to.0 - from.0).hypot(to.1 - from.1).ceil();
            for step in 0..=steps as u32 {
                let share = step as f32 / steps;
                let (x, y) = (from.0 + (to.0 - from.0) * share, from.1 + (to.1 - from.1) * share);
                self.dot((x + 2.0 * (y / 9.0 + self.phase).sin(), y + 3.0 * (x / 14.0 + self.phase).sin()), radius);
            }
        }
    }

    fn dot(&mut self, (x, y): Point, radius: f32) {
        let wrap_request =
            |centre: f32, limit: usize| (centre - radius) as usize..((centre + radius) as usize + 1).min(limit);
        for row in wrap_request(y, HEIGHT) {
            for column in wrap_request(x, WIDTH) {
                let ink = (radius - (column as f32 - x).hypot(row as f32 - y)).clamp(0.0, 1.0);
                let pixel = &mut self.pixels[row * WIDTH + column];
                *pixel = (*pixel).min((245.0 - 205.0 * ink) as u8);
            }
        }
    }
}
