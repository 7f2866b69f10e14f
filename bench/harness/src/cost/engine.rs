//! What the engine costs by itself, with no sockets.

use anyhow::{Result, ensure};
use riband_bench_load::{EngineCost, Replacement};

use crate::programs;
use crate::report::{row, table, whole};

pub const RESULTS_FILE: &str = "engine.json";

pub fn measure() -> Result<Vec<EngineCost>> {
    let output = programs::rust_clients()?.arg("engine").output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// The nanoseconds that picking and recording take under the default rule.
pub fn pick_nanos(costs: &[EngineCost], instances: u32) -> Option<f64> {
    let found = costs.iter().find(|cost| cost.rule == "adaptive" && cost.instances == instances);
    found.map(|cost| cost.pick_nanos)
}

pub fn report(costs: &[EngineCost]) -> String {
    let head = ["Rule", "Instances", "Call ns", "Pick and record ns", "One new µs", "All new µs"];
    let mut rows = vec![row(head, [])];
    let replacement =
        |it: Replacement| format!("{} ({})", whole(it.micros), whole(it.stall_micros));
    for cost in costs {
        let figures = [cost.instances.into(), cost.call_nanos, cost.pick_nanos].map(whole);
        rows.push(row([&cost.rule], figures.into_iter().chain(cost.replacements.map(replacement))));
    }
    table(1, &rows)
}
