//! An order's life after it is accepted: what its buyer and the shop can read, and how its status changes.

mod actions;
mod code;
mod deadlines;
mod export;
mod lookup;
mod polling;
mod search;
mod steps;
mod view;

use std::sync::Arc;

use self::steps::Steps;
pub(super) use self::{lookup::Lookup, view::OrderViews};
use super::metrics::SaleMetrics;
use crate::{app::App, web::Routes};

/// Starts cancelling the orders that are not paid in time, and returns the routes.
pub(super) fn start(app: &App, lookup: Lookup, metrics: Arc<SaleMetrics>) -> Routes {
    let (views, lookup) = (lookup.views.clone(), Arc::new(lookup));
    let steps = Arc::new(Steps { db: app.db.clone(), outbox: app.outbox.clone(), views: views.clone(), metrics });
    let expiring = steps.clone();
    app.tasks
        .repeat("cancelling overdue orders", deadlines::INTERVAL, move || deadlines::cancel_overdue(expiring.clone()));
    polling::routes(lookup.clone()).merge(search::routes(views)).merge(actions::routes(lookup, steps))
}
