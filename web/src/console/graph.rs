//! Where each operator and edge goes in the drawing of a job. Rows flow downwards.

use thalweg_proto::{Deployment, Operator};

use super::show;

const WIDTH: u32 = 340;
const HEIGHT: u32 = 76;
const GAP: u32 = 26;
const NAME_CHARS: usize = 36;
const BUSY: f64 = 0.8;
const BACKPRESSURED: f64 = 0.3;

pub struct Graph {
    pub width: u32,
    pub height: u32,
    pub cards: Vec<Card>,
    /// Each one's path, and whether it stays within a chain.
    pub edges: Vec<(String, bool)>,
}

pub struct Card {
    pub x: u32,
    pub y: u32,
    pub name: String,
    pub short_name: String,
    pub load: &'static str,
    pub figures: String,
    pub more: String,
}

impl Graph {
    pub fn of(job: &Deployment) -> Self {
        // Inputs come first. A source goes just above its first consumer, so that its edge crosses no card.
        let mut rows: Vec<u32> = Vec::new();
        for operator in &job.operators {
            rows.push(operator.inputs.iter().map(|input| rows[*input as usize] + 1).max().unwrap_or(0));
        }
        for operator in job.operators.iter().rev() {
            let consumers = job.operators.iter().filter(|other| other.inputs.contains(&operator.id));
            if let Some(row) = consumers.map(|other| rows[other.id as usize]).min() {
                rows[operator.id as usize] = row - 1;
            }
        }
        let in_row = |row: u32, rows: &[u32]| rows.iter().filter(|other| **other == row).count() as u32;
        let columns = rows.iter().map(|row| in_row(*row, &rows)).max().unwrap_or(1);
        let card = |(index, operator): (usize, &Operator)| {
            let (row, step) = (rows[index], WIDTH + GAP);
            let x = (columns - in_row(row, &rows)) * step / 2 + in_row(row, &rows[..index]) * step;
            Card::new(operator, x + 1, row * (HEIGHT + GAP) + 1, !job.state().has_ended())
        };
        let cards: Vec<_> = job.operators.iter().enumerate().map(card).collect();
        let edge = |from: &Operator, to: &Operator| {
            let [(x1, y1), (x2, y2)] = [from, to].map(|it| &cards[it.id as usize]).map(|it| (it.x + WIDTH / 2, it.y));
            let (y1, middle) = (y1 + HEIGHT, (y1 + HEIGHT + y2) / 2);
            (format!("M{x1} {y1}C{x1} {middle} {x2} {middle} {x2} {y2}"), from.chain == to.chain)
        };
        let pairs =
            job.operators.iter().flat_map(|to| to.inputs.iter().map(move |from| (&job.operators[*from as usize], to)));
        let edges = pairs.map(|(from, to)| edge(from, to)).collect();
        let height = cards.iter().map(|card| card.y + HEIGHT + 1).max().unwrap_or(0);
        Self { width: columns * (WIDTH + GAP) - GAP + 2, height, cards, edges }
    }

    pub fn card_size(&self) -> (u32, u32) {
        (WIDTH, HEIGHT)
    }
}

impl Card {
    fn new(operator: &Operator, x: u32, y: u32, is_live: bool) -> Self {
        let Operator { name, parallelism, busy, backpressured, skew, .. } = operator;
        let mut short_name: String = name.chars().take(NAME_CHARS).collect();
        short_name.extend((short_name.len() < name.len()).then_some('…'));
        let rows = show::count(operator.counters.map_or(0, |counters| counters.rows) as f64);
        let rate =
            if is_live { format!("{} rows/s", show::count(operator.rows_per_second)) } else { format!("{rows} rows") };
        let mut figures = vec![format!("×{parallelism}"), rate];
        figures.extend((is_live && *parallelism > 1).then(|| format!("skew {skew:.1}")));
        figures.extend(operator.state.map(|it| show::size((it.memory_bytes + it.stored_bytes) as f64)));
        let mut more = Vec::from_iter(is_live.then(|| format!("busy {:.0}%", busy * 100.0)));
        more.extend((*backpressured >= 0.01).then(|| format!("blocked {:.0}%", backpressured * 100.0)));
        more.extend(operator.watermark_ms.map(|time_ms| format!("wm {}", show::time(time_ms).replace(" UTC", ""))));
        let load = match (*busy, *backpressured) {
            _ if !is_live => "ended",
            (BUSY.., _) => "busy",
            (_, BACKPRESSURED..) => "blocked",
            _ => "calm",
        };
        Self { x, y, name: name.clone(), short_name, load, figures: figures.join(" · "), more: more.join(" · ") }
    }
}
