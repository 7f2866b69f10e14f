//! How evenly 1,000 clients share 1,000 equal instances, also just after some have joined.
//!
//! `cargo run --profile quick -p riband-sim --example fairness`

use std::error::Error;

use riband_core::settings::ServiceSettings;
use riband_sim::Simulator;
use riband_sim::scenario::Script;

fn main() -> Result<(), Box<dyn Error>> {
    println!(
        "The busiest instance against its even share, over any span of 1,000 calls per instance"
    );
    for (rate, joining) in
        [(200_000, 0), (200_000, 1), (200_000, 100), (200_000, 500), (2_000, 100)]
    {
        let seconds = 2_500_000 / rate;
        let mut text =
            format!("instances = 1000\nclients = 1000\nrate = {rate}\nduration = '{seconds}s'\n");
        if joining > 0 {
            let instances = Vec::from_iter(1000 - joining..1000);
            text += &format!("join = [{{ instances = {instances:?}, at = '{}s' }}]", seconds / 3);
        }
        let script = Script::new(&text.parse()?, 1);
        let run = Simulator::new(&ServiceSettings::new())?.run(&script);
        let busiest = run.busiest_share(&script, 1000).ok_or("the run is too short")?;
        println!("{rate:7} calls a second, {joining:3} joining: {busiest:.3}");
    }
    Ok(())
}
