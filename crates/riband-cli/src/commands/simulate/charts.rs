//! Draws one run: its failed and late calls over time and, beneath them, which instances its
//! attempts went to.

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use riband_sim::Run;
use riband_sim::scenario::Slice;

use super::report::Comparison;
use super::words;

/// A larger fleet is drawn in this many groups of instances.
const MAX_ROWS: usize = 12;
/// The shades of blue, the darkest standing for twice an even share or more.
const SHADES: u32 = 8;

/// The two charts of one run. Their scales depend on both runs, so that the runs can be compared by
/// eye.
pub(super) struct Timeline<'a> {
    pub(super) comparison: &'a Comparison,
    pub(super) run: &'a Run,
}

impl Display for Timeline<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (top, scenario) = (self.top(), &self.comparison.scenario);
        let top_label = words::percent(top);
        write!(
            f,
            r#"<div class="plot"><div class="scale"><span>{top_label}</span><span>bad calls</span><span>0</span></div>"#
        )?;
        self.write_bad_calls(f, top)?;
        write!(f, r#"<div class="scale middle">by instance</div>"#)?;
        self.write_attempts(f)?;
        let [middle, end] = [scenario.duration / 2, scenario.duration].map(words::time);
        write!(
            f,
            r#"<div class="times"><span>0 s</span><span>{middle}</span><span>{end}</span></div></div>"#
        )
    }
}

impl Timeline<'_> {
    /// The share of a slice's calls that the top of the chart stands for.
    fn top(&self) -> f64 {
        let slices =
            [&self.comparison.yours, &self.comparison.other].map(|of| &of.run.score.timeline);
        let worst =
            slices.into_iter().flatten().map(|slice| share(slice.bad(), slice)).fold(0.0, f64::max);
        [0.1, 0.25, 0.5].into_iter().find(|top| *top >= worst).unwrap_or(1.0)
    }

    fn write_bad_calls(&self, f: &mut Formatter<'_>, top: f64) -> fmt::Result {
        let (scenario, slices) = (&self.comparison.scenario, &self.run.score.timeline);
        open_svg(f, "calls", "Failed and late calls over time", slices.len(), 100)?;
        let x = |time: Duration| {
            time.div_duration_f64(scenario.duration).min(1.0) * slices.len() as f64
        };
        for fault in &scenario.faults {
            let (from, until) = (x(fault.from), x(fault.until.unwrap_or(scenario.duration)));
            write!(f, r#"<path class="fault" d="M{from:.1} 0H{until:.1}V100H{from:.1}z"/>"#)?;
        }
        // Failed calls are drawn over the foot of the bar for all bad calls.
        for (tone, count) in
            [("warn", Slice::bad as fn(&Slice) -> u64), ("bad", |slice| slice.failed)]
        {
            write!(f, r#"<path class="tone-{tone}" d=""#)?;
            for (index, slice) in slices.iter().enumerate().filter(|(_, slice)| count(slice) > 0) {
                let height = (share(count(slice), slice) / top * 100.0).max(2.0);
                write!(f, "M{index} 100v-{height:.0}h.8V100z")?;
            }
            write!(f, r#""/>"#)?;
        }
        write!(f, "</svg>")
    }

    fn write_attempts(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (instances, slices) = (self.comparison.scenario.instances, &self.run.attempts);
        let calls: u64 = self.run.score.timeline.iter().map(|slice| slice.calls).sum();
        let even = calls.max(1) as f64 / (instances * slices.len()) as f64;
        let per_row = instances.div_ceil(MAX_ROWS);
        let mut cells_by_shade = vec![String::new(); SHADES as usize + 1];
        for (x, slice) in slices.iter().enumerate() {
            for (y, group) in slice.chunks(per_row).enumerate() {
                let each = f64::from(group.iter().sum::<u32>()) / group.len() as f64;
                let shade = (each / (2.0 * even) * f64::from(SHADES)).ceil() as u32;
                cells_by_shade[shade.min(SHADES) as usize] += &format!("M{x} {y}h1v.86h-1z");
            }
        }
        open_svg(
            f,
            "attempts",
            "Attempts by instance over time",
            slices.len(),
            instances.div_ceil(per_row),
        )?;
        for (shade, cells) in (0..).zip(&cells_by_shade).skip(1) {
            let opacity = 0.8 * f64::from(shade) / f64::from(SHADES);
            write!(f, r#"<path class="tone-accent" opacity="{opacity:.2}" d="{cells}"/>"#)?;
        }
        write!(f, "</svg>")
    }
}

fn share(count: u64, slice: &Slice) -> f64 {
    count as f64 / slice.calls.max(1) as f64
}

fn open_svg(
    f: &mut Formatter<'_>,
    class: &str,
    label: &str,
    width: usize,
    height: usize,
) -> fmt::Result {
    write!(f, r#"<svg class="{class}" role="img" aria-label="{label}" "#)?;
    write!(f, r#"viewBox="0 0 {width} {height}" preserveAspectRatio="none">"#)
}
