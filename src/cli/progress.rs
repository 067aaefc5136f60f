//! A snapshot's progress: a bar on a terminal, and a line now and then in a log.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use indicatif::{HumanCount, HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};
use logwake_core::{CopyProgress, Status};

use super::console::Console;

const REFRESH: Duration = Duration::from_millis(200);
const LOG_INTERVAL: Duration = Duration::from_secs(10);
const WITH_ESTIMATE: &str = "{prefix} [{bar:25.cyan}] {human_pos} of about {human_len} rows, {eta} left";
const WITHOUT_ESTIMATE: &str = "{prefix} {spinner} {human_pos} rows";

pub(super) async fn show(status: &Status, console: &Console) -> Infallible {
    let mut shown: Option<(String, ProgressBar)> = None;
    let mut logged = Instant::now();
    loop {
        tokio::time::sleep(REFRESH).await;
        let copy = status.copy_progress();
        if let Some((_, bar)) =
            shown.take_if(|(table, _)| copy.as_ref().is_none_or(|copy| copy.table != *table))
        {
            console.bars.remove(&bar);
        }
        let Some(copy) = copy else {
            logged = Instant::now();
            continue;
        };
        let (_, bar) = shown.get_or_insert_with(|| (copy.table.clone(), new_bar(&copy, console)));
        bar.set_position(copy.rows);
        if let Some(estimate) = copy.estimated_rows {
            bar.set_length(estimate.max(copy.rows));
        }
        if console.bars.is_hidden() && logged.elapsed() >= LOG_INTERVAL {
            logged = Instant::now();
            let left = bar
                .length()
                .map(|all| format!(" of about {}, {} left", HumanCount(all), HumanDuration(bar.eta())));
            tracing::info!(pipeline = %status.pipeline(),
                "{}: {} rows{}", bar.prefix(), HumanCount(copy.rows), left.unwrap_or_default());
        }
    }
}

fn new_bar(copy: &CopyProgress, console: &Console) -> ProgressBar {
    let template = if copy.estimated_rows.is_some() { WITH_ESTIMATE } else { WITHOUT_ESTIMATE };
    let style =
        ProgressStyle::with_template(template).expect("the templates are constants").progress_chars("=> ");
    let bar = console.bars.add(ProgressBar::no_length().with_finish(ProgressFinish::AndClear));
    bar.set_style(style);
    bar.set_prefix(format!(
        "copying {} ({} of {})",
        copy.table.escape_debug(),
        copy.tables_done + 1,
        copy.tables
    ));
    // Rows of an earlier run say nothing about the pace.
    bar.set_position(copy.rows);
    bar.reset_eta();
    bar
}
