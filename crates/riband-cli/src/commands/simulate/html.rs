//! The results as one page, with no script and nothing to fetch.

use std::fmt::{self, Display, Formatter};

use super::charts::Timeline;
use super::report::{COLUMNS, Comparison, Difference, GLOSSARY, Report, RunSummary};
use super::words::{self, number};
use crate::admin::THEME;

const STYLE: &str = include_str!("report.css");

pub(super) struct Page<'a>(pub(super) &'a Report);

/// Text that is HTML-escaped when displayed, for an element or a quoted attribute.
struct Escaped<'a>(&'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| match character {
            '&' | '<' | '>' | '"' | '\'' => write!(f, "&#{};", u32::from(character)),
            _ => write!(f, "{character}"),
        })
    }
}

impl Display for Page<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self(report) = self;
        let (service, seed) = (Escaped(&report.service), report.seed);
        let fleet = report.common_fleet().map(|fleet| format!("{fleet}. ")).unwrap_or_default();
        write!(
            f,
            r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{service} under faults · riband</title>
<style>{THEME}{STYLE}</style>
<main>
<header><p class="note">riband simulate</p><h1>{service} under faults</h1>
<p class="dim">{fleet}Seed {seed}.</p></header>
"#
        )?;
        write_breaches(f, report)?;
        write_totals(f, report)?;
        write_advice(f, report)?;
        write_table(f, report)?;
        write_legend(f)?;
        for (index, comparison) in report.scenarios.iter().enumerate() {
            write_scenario(f, report, comparison, index)?;
        }
        writeln!(f, "</main>\n</html>")
    }
}

fn write_breaches(f: &mut Formatter<'_>, report: &Report) -> fmt::Result {
    if report.breaches.is_empty() {
        return Ok(());
    }
    writeln!(f, r#"<section class="card"><h2 class="bad">Past a limit</h2>"#)?;
    report.breaches.iter().try_for_each(|breach| writeln!(f, "<p>{}</p>", Escaped(breach)))?;
    writeln!(f, "</section>")
}

fn write_totals(f: &mut Formatter<'_>, report: &Report) -> fmt::Result {
    let (calls, _) = report.totals(|of| of.calls);
    let scenarios = crate::format::count(report.scenarios.len(), "scenario");
    writeln!(f, r#"<section class="totals">"#)?;
    let total = r#"<div class="card"><span class="note">"#;
    writeln!(
        f,
        r#"{total}Calls</span><b>{}</b><span class="note">in {scenarios}</span></div>"#,
        number(calls)
    )?;
    for (label, (yours, other)) in [
        ("Failed", report.totals(|of| of.failed)),
        ("Late", report.totals(|of| of.late)),
        ("Repeated writes", report.totals(|of| of.repeated_writes)),
    ] {
        let class = if yours > other + other / 5 { "bad" } else { "" };
        write!(f, r#"{total}{label}</span><b class="{class}">{}</b>"#, number(yours))?;
        let (other, name) = (number(other), Escaped(&report.compared_with));
        writeln!(f, r#"<span class="note">{other} with {name}</span></div>"#)?;
    }
    writeln!(f, "</section>")
}

fn write_advice(f: &mut Formatter<'_>, report: &Report) -> fmt::Result {
    write_card_head(f, "advice", "What to change", "each change was simulated on its own")?;
    if report.advice.is_empty() {
        writeln!(f, "<p>Nothing: no change that was tried made a clear difference.</p>")?;
    }
    writeln!(f, "<ol>")?;
    for advice in &report.advice {
        let (verb, keys) = advice.change.split_once(' ').unwrap_or_default();
        let keys: Vec<_> =
            keys.split(" and ").map(|key| format!("<code>{}</code>", Escaped(key))).collect();
        let class = if advice.stops_repeated_writes { "tone-bad" } else { "tone-accent" };
        writeln!(f, r#"<li class="{class}"><h3>{verb} {}</h3>"#, keys.join(" and "))?;
        if let Some(location) = &advice.location {
            writeln!(f, r#"<p class="note location">{}</p>"#, Escaped(location))?;
        }
        let (why, effects) = (Escaped(&advice.why), advice.effects.join(" "));
        writeln!(f, r#"<p>{why}</p><p class="dim">{}</p></li>"#, Escaped(&effects))?;
    }
    writeln!(f, "</ol></section>")
}

fn write_table(f: &mut Formatter<'_>, report: &Report) -> fmt::Result {
    let legend = if report.differs() { "in grey, where they differ:" } else { "the same as for" };
    write_card_head(f, "results", "Results", &format!("{legend} {}", report.other_in_full()))?;
    write!(f, r#"<div class="scroll"><table><tr><th>Scenario</th>"#)?;
    for title in COLUMNS {
        write!(f, r#"<th class="number yours">{title}</th><th></th>"#)?;
    }
    for (index, comparison) in report.scenarios.iter().enumerate() {
        let (name, description) = (Escaped(&comparison.name), Escaped(&comparison.description));
        write!(f, r##"</tr><tr><td><a href="#s{index}" title="{description}">{name}</a></td>"##)?;
        for cell in comparison.cells() {
            let class = match cell.difference {
                Difference::Worse => "bad",
                Difference::Better => "good",
                Difference::Similar => "",
            };
            let other = cell.other.unwrap_or_default();
            write!(f, r#"<td class="number yours {class}">{}</td>"#, cell.yours)?;
            writeln!(f, r#"<td class="other">{other}</td>"#)?;
        }
    }
    writeln!(f, r#"</tr></table></div></section>"#)
}

fn write_legend(f: &mut Formatter<'_>) -> fmt::Result {
    write_card_head(f, "legend", "Legend", "for the table above and the charts below")?;
    writeln!(f, "<p>{GLOSSARY}</p>{}</section>", include_str!("legend.html"))
}

fn write_scenario(
    f: &mut Formatter<'_>,
    report: &Report,
    comparison: &Comparison,
    index: usize,
) -> fmt::Result {
    let (name, description) = (Escaped(&comparison.name), Escaped(&comparison.description));
    writeln!(
        f,
        r#"<section class="card" id="s{index}"><header><h2>{name} <span class="dim">{description}</span></h2>
<span class="note"><span class="key tone-bad">failed</span><span class="key tone-warn">late</span><span class="key tone-accent">attempts</span><span class="key fault">fault</span></span></header>"#
    )?;
    if report.common_fleet().is_none() {
        writeln!(f, r#"<p class="note">{}</p>"#, words::fleet(&comparison.scenario))?;
    }
    let mut sides = vec![("Your settings", &comparison.yours)];
    sides.extend(report.differs().then_some((report.compared_with.as_str(), &comparison.other)));
    writeln!(f, r#"<div class="sides">"#)?;
    for (title, summary) in sides {
        writeln!(
            f,
            "<figure><figcaption><b>{}</b> {}</figcaption>",
            Escaped(title),
            caption(summary)
        )?;
        writeln!(f, "{}</figure>", Timeline { comparison, run: &summary.run })?;
    }
    writeln!(f, "</div></section>")
}

fn caption(summary: &RunSummary) -> String {
    let mut caption = format!("{} failed, {} late", number(summary.failed), number(summary.late));
    if summary.repeated_writes > 0 {
        let writes = crate::format::count(summary.repeated_writes as usize, "repeated write");
        caption += &format!(r#", <span class="bad">{writes}</span>"#);
    }
    caption
}

fn write_card_head(f: &mut Formatter<'_>, id: &str, title: &str, note: &str) -> fmt::Result {
    write!(f, r#"<section class="card" id="{id}"><header><h2>{title}</h2>"#)?;
    writeln!(f, r#"<span class="note">{}</span></header>"#, Escaped(note))
}
