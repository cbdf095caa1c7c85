//! What every route shares: reading input, knowing the caller, and writing answers.

mod answer;
mod caller;
mod ids;
mod input;
mod observe;
mod public;

pub use answer::Answer;
pub use caller::{Admin, ClientAddress, Trust};
pub use ids::id_list;
pub use input::{Json, PathId, Query, check_range, check_text, require};
pub use observe::{RequestFigures, observe};
pub use public::{Lifetime, Public, revalidate};
