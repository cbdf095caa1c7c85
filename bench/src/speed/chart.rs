//! The bar chart of requests per CPU-second, as SVG.

use super::report::rounded;
use super::rounds::Series;

const WIDTH: usize = 760;
const LINE: usize = 20;
const BARS_START: f64 = 250.0;
const LONGEST_BAR: f64 = 430.0;

pub fn draw(comparisons: &[(&str, Vec<Series>)]) -> String {
    let fastest = comparisons.iter().flat_map(|(_, all_series)| all_series).map(Series::speed).fold(1.0, f64::max);
    let mut y = 30;
    let mut shapes = vec![format!(
        r#"<text x="16" y="{y}" font-size="16" font-weight="600">Requests per CPU-second (more is better)</text>"#
    )];
    for (what, all_series) in comparisons {
        y += LINE + 12;
        shapes.push(format!(r#"<text x="16" y="{y}" font-weight="600">{what}</text>"#));
        let mut all_series: Vec<&Series> = all_series.iter().collect();
        all_series.sort_by(|a, b| b.speed().total_cmp(&a.speed()));
        for series in all_series {
            y += LINE;
            let length = series.speed() / fastest * LONGEST_BAR;
            let colour = if series.is_levee { "#0b6bcb" } else { "#aab4bf" };
            shapes.extend([
                format!(r#"<text x="{}" y="{y}" text-anchor="end">{}</text>"#, BARS_START - 8.0, series.name),
                format!(r#"<rect x="{BARS_START}" y="{}" width="{length:.0}" height="15" fill="{colour}"/>"#, y - 12),
                format!(r#"<text x="{:.0}" y="{y}">{}</text>"#, BARS_START + length + 6.0, rounded(series.speed())),
            ]);
        }
    }
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="#fff"/>
{}
</svg>
"##,
        y + LINE,
        shapes.join("\n")
    )
}
