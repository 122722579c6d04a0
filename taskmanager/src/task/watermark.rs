//! Event time, and how that of several splits or channels becomes one.

/// How far event time has come on a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Watermark {
    pub time_ms: i64,
    /// The stream is caught up and silent, so nobody should wait for it.
    pub idle: bool,
}

impl Watermark {
    /// Nothing is known yet.
    pub const START: Self = Self::active(i64::MIN);
    /// No more rows will come.
    pub const END: Self = Self::active(i64::MAX);

    pub const fn active(time_ms: i64) -> Self {
        Self { time_ms, idle: false }
    }

    /// What holds for both, whether or not one is idle.
    pub fn least(self, other: Self) -> Self {
        Self { time_ms: self.time_ms.min(other.time_ms), idle: self.idle && other.idle }
    }

    /// The slowest active input decides. With none active the furthest idle one does, so that the
    /// order in which they fell silent is no matter. An input that has ended counts only once all have.
    pub fn combine(inputs: impl IntoIterator<Item = Self>) -> Self {
        let (mut slowest_active, mut furthest_idle) = (None, None);
        for input in inputs.into_iter().filter(|&input| input != Self::END) {
            if input.idle {
                furthest_idle = furthest_idle.max(Some(input.time_ms));
            } else {
                slowest_active = Some(input.time_ms.min(slowest_active.unwrap_or(i64::MAX)));
            }
        }
        let idle = furthest_idle.map(|time_ms| Self { time_ms, idle: true });
        slowest_active.map(Self::active).or(idle).unwrap_or(Self::END)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn idle(time_ms: i64) -> Watermark {
        Watermark { time_ms, idle: true }
    }

    #[test]
    fn the_slowest_active_input_decides() {
        assert_eq!(Watermark::combine([Watermark::active(9), idle(1), Watermark::active(5)]), Watermark::active(5));
    }

    #[test]
    fn among_idle_inputs_the_furthest_decides() {
        assert_eq!(Watermark::combine([idle(3), idle(8), idle(1)]), idle(8));
    }

    #[test]
    fn an_idle_input_keeps_the_stream_from_ending() {
        assert_eq!(Watermark::combine([Watermark::END, idle(3)]), idle(3));
        assert_eq!(Watermark::combine([Watermark::END, Watermark::END]), Watermark::END);
    }
}
