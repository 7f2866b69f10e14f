//! The fault gauntlet: every contestant through the simulator's scenarios, over real sockets.

mod busy_cores;
mod chart;
mod contestant;
mod heat;
mod instances;
mod lanes;
mod relay;
mod results;
mod simulated;
mod spring_peers;
mod tables;
mod targets;

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use riband_sim::scenario::Scenario;

use self::contestant::Contestant;
use self::heat::Heat;
use self::results::Results;
use self::spring_peers::SpringPeer;
use crate::programs::Server;
use crate::report::{Output, json_lines};

const RESULTS_FILE: &str = "gauntlet.json";
/// Enough load for a JVM to load its classes and compile its hot paths.
const WARM_UP: &str =
    "duration = '4s'\nrate = 400\n[[fault]]\nkind = 'down'\ninstances = [0]\nfrom = '3s'";

#[derive(clap::Args)]
pub struct Options {
    /// The scenarios to run [default: all]
    #[arg(long, short, value_delimiter = ',', value_parser = scenario_names())]
    scenarios: Vec<String>,
    /// The contestants to run [default: all that a scenario's report needs]
    #[arg(long, short, value_delimiter = ',')]
    contestants: Vec<Contestant>,
    /// The seeds to run and to take means over
    #[arg(long, value_delimiter = ',', default_value = "1,2,3")]
    seeds: Vec<u64>,
    /// Repeat the selected runs even if they have results
    #[arg(long)]
    redo: bool,
    /// How many light runs go side by side [default: 5 for each core]
    #[arg(long)]
    lanes: Option<u16>,
    /// How many times to try a run whose load could not keep time
    #[arg(long, default_value_t = 4)]
    attempts: u32,
    #[command(flatten)]
    output: Output,
}

fn scenario_names() -> PossibleValuesParser {
    PossibleValuesParser::new(Scenario::all_built_in().map(|scenario| &*scenario.name.leak()))
}

pub fn run(options: &Options) -> Result<()> {
    let output = &options.output;
    let mut results = Results { runs: output.load(RESULTS_FILE)?, seeds: options.seeds.clone() };
    if !output.report_only {
        let mut heats = options.heats(&results);
        let _hosts = start_libraries(&mut heats)?;
        let cores = std::thread::available_parallelism()?.get();
        let lanes = options.lanes.map_or(5.0 * cores as f64, f64::from);
        lanes::run_all(heats, lanes, |run| {
            results.record(run);
            output.save(RESULTS_FILE, &results.runs)
        })?;
    }
    output.attach(RESULTS_FILE, &json_lines(&results.runs)?)?;
    output.attach("gauntlet.svg", &chart::draw(&results))?;
    output.present("gauntlet.md", &tables::sections(&results)?)
}

impl Options {
    /// The selected runs that are still to be made, seed by seed.
    fn heats(&self, results: &Results) -> Vec<Heat> {
        let mut heats = Vec::new();
        for scenario in Scenario::all_built_in() {
            if !self.scenarios.is_empty() && !self.scenarios.contains(&scenario.name) {
                continue;
            }
            for contestant in
                Contestant::all().filter(|contestant| self.selects(*contestant, &scenario))
            {
                for &seed in contestant.seeds(&self.seeds) {
                    let earlier = results.find(&scenario.name, contestant, seed);
                    if self.redo || earlier.is_none_or(|run| run.starved) {
                        heats.push(Heat {
                            scenario: scenario.clone(),
                            contestant,
                            seed,
                            attempts: self.attempts,
                            host: None,
                            reservations: Vec::new(),
                        });
                    }
                }
            }
        }
        // What the targets rest on goes first, in case the run is cut short. Bursty runs cannot
        // overlap, so they get a head start. Those that run alone go last.
        heats.sort_by_key(|heat| {
            let (is_library, scenario) = (heat.contestant.proxy().is_none(), &heat.scenario);
            (scenario.jitter.is_some(), is_library, heat.seed, scenario.bursts.is_none())
        });
        heats
    }

    fn selects(&self, contestant: Contestant, scenario: &Scenario) -> bool {
        let is_named = self.contestants.contains(&contestant);
        let is_needed = contestant.enters(scenario) && (is_named || self.contestants.is_empty());
        is_needed || (is_named && !self.scenarios.is_empty())
    }
}

/// Starts and warms up the libraries that these heats need, and tells the heats where they are.
fn start_libraries(heats: &mut [Heat]) -> Result<Vec<Server>> {
    let mut hosts = Vec::new();
    for library in Contestant::all().filter(|contestant| contestant.proxy().is_none()) {
        let mut own: Vec<_> = heats.iter_mut().filter(|heat| heat.contestant == library).collect();
        let Some(first) = own.first() else { continue };
        eprintln!("warming up {}", library.title());
        let mut warm_up =
            Heat { scenario: WARM_UP.parse()?, seed: 0, attempts: 1, ..Heat::clone(first) };
        own.push(&mut warm_up);
        let server = match SpringPeer::new(library) {
            Some(mut peer) => {
                for heat in &mut own {
                    let each = (0..heat.attempts.max(1)).map(|_| peer.reserve(&heat.scenario));
                    heat.reservations = each.collect::<Result<_>>()?;
                }
                peer.start()?
            }
            None => relay::start_reqwest()?,
        };
        own.iter_mut().for_each(|heat| heat.host = Some(server.address));
        warm_up.run(|| ())?;
        hosts.push(server);
    }
    Ok(hosts)
}
