//! The values of the `screen` macro: the screenshot if the page holds it, else the screen's text in its colours.

use minijinja::{Value, context};

use crate::report::grid::{Grid, USUAL_COLUMNS, USUAL_ROWS};
use crate::report::pictures::{Picture, Pictures};
use crate::text;
use crate::verify::Observation;
use crate::verify::observation::ScreenMode;

/// What the markup around one coloured stretch of text costs.
const SPAN_CHARACTERS: usize = 30;

/// How much of a text screen's empty part is left out.
#[derive(Clone, Copy)]
pub(super) enum Crop {
    Nothing,
    /// The rows below the text.
    Bottom,
    /// All but the top left corner that holds the text, so that a thumbnail can be read.
    ToCorner,
}

/// `room` is about the most characters to spend.
pub(super) fn values(observation: &Observation, pictures: &Pictures, crop: Crop, room: usize) -> Option<Value> {
    let screen = observation.screen.as_ref()?;
    let grid = (screen.mode == ScreenMode::Text).then(|| Grid::new(screen));
    let shown = match (observation.screenshot.as_ref().and_then(|path| pictures.get(path)), &grid) {
        (Some(picture), _) => {
            let (width, height) = visible_size(picture, grid.as_ref(), crop);
            context! { picture => picture.id, width, height }
        }
        (None, Some(grid)) => context! { background => grid.background(), spans => spans(grid, room) },
        (None, None) => context! {},
    };
    let kind = if grid.is_some() { "text" } else { "graphics" };
    let description = format!("{}×{} {kind}{}", screen.width, screen.height, if screen.blank { ", blank" } else { "" });
    Some(context! { description, text => text::clip(&screen.text, room), ..shown })
}

fn visible_size(picture: &Picture, grid: Option<&Grid>, crop: Crop) -> (u32, u32) {
    let Some(grid) = grid else { return (picture.width, picture.height) };
    let (rows, columns) = grid.used().unwrap_or_default();
    let share = |used: usize, all: usize| ((used + 1) as f64 / all as f64).min(1.0);
    let (across, down) = (share(columns.end, USUAL_COLUMNS), share(rows.end, USUAL_ROWS));
    let corner = across.max(down).max(0.25);
    let (across, down) = match crop {
        Crop::Nothing => (1.0, 1.0),
        Crop::Bottom => (1.0, down),
        Crop::ToCorner => (corner, corner),
    };
    ((f64::from(picture.width) * across) as u32, (f64::from(picture.height) * down) as u32)
}

/// `None` if the colours would cost more than there is room for.
fn spans(grid: &Grid, room: usize) -> Option<Value> {
    let (rows, columns) = grid.used().unwrap_or_default();
    let row = |row| grid.spans(row, 0..columns.end).chain([("\n".into(), 0)]);
    let spans: Vec<_> = (0..rows.end).flat_map(row).collect();
    let span = |(text, attribute): (String, u8)| context! { text, ink => attribute & 0xF, paper => attribute >> 4 };
    (spans.len() * SPAN_CHARACTERS <= room).then(|| spans.into_iter().map(span).collect())
}
