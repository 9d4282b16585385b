//! Shows what Interlock is for, on real Git in temporary repositories: first an everyday [`story`],
//! and then [`scenes`] that count what is lost without it.

mod sandbox;
mod scenes;
mod story;

pub(crate) use scenes::Score;
pub(crate) use story::Line;

use self::sandbox::Sandbox;
use super::Stage;
use super::stage::scratch;
use crate::Result;

pub(crate) fn run(stage: &Stage) -> Result<(Vec<Line>, Vec<Score>)> {
    let home = scratch()?;
    sandbox::furnish(home.path())?;
    let new = |name: &str| Sandbox::new(stage, home.path(), name);
    Ok((story::play(&new("shop")?)?, scenes::play(new)?))
}
