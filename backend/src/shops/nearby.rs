//! Finds the shops nearest to a point. It needs no spatial extension, only an index on `(type_id, y, x)`.

use std::ops::RangeInclusive;

use sqlx::AssertSqlSafe;

use crate::{
    db::{Db, Id, sql},
    error::Result,
    web::check_range,
};

pub(super) const LONGITUDES: RangeInclusive<f64> = -180.0..=180.0;
pub(super) const LATITUDES: RangeInclusive<f64> = -90.0..=90.0;

/// Uses the same Earth radius as Redis's `GEOSEARCH`, so that distances agree with hmdp's.
const METRES_PER_DEGREE: f64 = 6_372_797.560_856 * std::f64::consts::PI / 180.0;

/// The search radii, in metres. Each is tried until the page is full, so in a dense city only a narrow band of
/// latitudes is scanned.
const RADII: [f64; 4] = [80.0, 320.0, 1250.0, 5000.0];

/// Orders shops by squared distance in degrees. It uses a flat approximation around the centre, because SQLite may be
/// built without trigonometric functions.
///
/// The difference in longitude is taken the shorter way round the globe. Its square is scaled by cos(y₀)·cos(y),
/// expanded to the first order around the centre's latitude y₀.
const NEAREST: &str = "\
    SELECT id, squared FROM (
        SELECT id, {rank} AS ranked, (180 - ABS(180 - ABS(x - ?))) * (180 - ABS(180 - ABS(x - ?))) * (? - ? * (y - ?))
                   + (y - ?) * (y - ?) AS squared
        FROM tb_shop WHERE type_id = ? AND y BETWEEN ? AND ?
    ) AS band WHERE squared <= ? ORDER BY ranked DESC, squared, id LIMIT ? OFFSET ?";

/// A longitude and a latitude. They are kept as bits because a cache key needs `Eq` and `Hash`, which `f64` lacks.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Coordinates(u64, u64);

impl Coordinates {
    pub(super) fn new(x: f64, y: f64) -> Result<Self> {
        Ok(Self(check_range("x", x, LONGITUDES)?.to_bits(), check_range("y", y, LATITUDES)?.to_bits()))
    }
}

/// A column by which shops can be listed, highest first.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Ranking(pub &'static str);

impl Ranking {
    pub(super) fn named(name: &str) -> Option<Self> {
        ["comments", "score"].into_iter().find(|column| *column == name).map(Self)
    }
}

/// Ids with their distances in metres: by `ranking`, and then nearest first.
pub(super) async fn find(
    db: &Db,
    type_id: Id,
    centre: Coordinates,
    ranking: Option<Ranking>,
    limit: u32,
    offset: u32,
) -> Result<Vec<(Id, f64)>> {
    let (x, y) = (f64::from_bits(centre.0), f64::from_bits(centre.1));
    let (sin, cos) = y.to_radians().sin_cos();
    let mut found: Vec<(Id, f64)> = Vec::new();
    // The highest ranked shop may be the farthest.
    for metres in &RADII[ranking.map_or(0, |_| RADII.len() - 1)..] {
        let select = AssertSqlSafe(NEAREST.replace("{rank}", ranking.map_or("0", |it| it.0)));
        let radius = metres / METRES_PER_DEGREE;
        found = sql!(db, |conn| {
            let query = sqlx::query_as(select).bind(x).bind(x).bind(cos * cos).bind((sin * cos).to_radians());
            let query = query.bind(y).bind(y).bind(y).bind(type_id).bind(y - radius).bind(y + radius);
            query.bind(radius * radius).bind(limit).bind(offset).fetch_all(conn).await?
        });
        if found.len() == limit as usize {
            break;
        }
    }
    let to_metres = |squared: f64| (squared.max(0.0).sqrt() * METRES_PER_DEGREE * 10.0).round() / 10.0;
    Ok(found.into_iter().map(|(id, squared)| (id, to_metres(squared))).collect())
}
