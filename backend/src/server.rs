//! Starts the features, serves their routes, and shuts down gracefully.

use std::{collections::HashSet, sync::Arc, time::Duration};

use anyhow::{Context, bail};
use axum::{
    Router,
    extract::{MatchedPath, Request, State},
    middleware::{self, Next},
    response::{IntoResponse, Response},
};
use http::{HeaderValue, StatusCode, header};
use levee_shared::{AdminToken, Audience, PurgeLog, Redis, cdc::Follower, serve_http};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    time::timeout,
};
use tokio_util::sync::CancellationToken;

use crate::{
    admin,
    app::App,
    binlog,
    cache::Caches,
    config::Config,
    db, demo,
    error::Error,
    metrics::Metrics,
    outbox::{Outbox, Relay},
    pages,
    sale::{self, Sales},
    shops,
    status::{self, Status},
    tasks::Tasks,
    users::Users,
    web::{self, ApiResponse, AuthConfig, RequestMetrics, Routes},
};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// How long shutdown waits for requests, and then again for background tasks.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_CONNECTIONS: u64 = 16_384;

pub(crate) async fn run(config: Config, admin_token: Option<AdminToken>, demo_data: bool) -> anyhow::Result<()> {
    let listener =
        TcpListener::bind(config.listen).await.with_context(|| format!("cannot listen on {}", config.listen))?;
    let source = config.follow_binlog.then(|| binlog::source(&config.database)).transpose()?;
    let app = connect(&config, admin_token).await?;
    let sales = sale::start(&app, &config.sale, &config.webhooks, demo_data).await?;
    if demo_data {
        demo::fill(&app).await.context("cannot add the demo data")?;
    }
    let follower = source.map(|source| binlog::follow(&app, source));
    let router = router(&app, sales, follower.clone(), &config).await?;
    let outbox = app.outbox.clone();
    app.tasks.supervise("outbox relay", move || Relay::new(outbox.clone()).run());
    admin::forget_old_keys(&app);

    let served = serve(listener, router).await;

    let finish = async {
        app.tasks.shut_down().await;
        if let Some(follower) = follower {
            follower.resign().await;
        }
        tokio::join!(app.caches.log.leave(), app.outbox.leave());
        app.db.close().await;
    };
    if timeout(DRAIN_TIMEOUT, finish).await.is_err() {
        tracing::warn!("background work did not end in {DRAIN_TIMEOUT:?}; another backend will take it over");
    }
    served
}

async fn connect(config: &Config, admin_token: Option<AdminToken>) -> anyhow::Result<Arc<App>> {
    let (zones, read_token) = (config.zones()?, read_token(admin_token.as_ref())?);
    let db = db::open(&config.database, config.database_connections).await?;
    let redis = Redis::new(&config.redis.base)?;
    match redis.probe().await {
        Ok(()) => redis.warnings().iter().for_each(|warning| tracing::warn!("{warning}")),
        Err(error) if error.is_misconfigured() => return Err(error.into()),
        Err(error) => tracing::warn!("{error}; until Redis answers, logins and sales fail"),
    }
    if admin_token.is_none() {
        tracing::warn!("LEVEE_ADMIN_TOKEN is not set, so admin routes and the id lists are refused");
    }
    let auth = AuthConfig {
        admin_token,
        read_token,
        trusted_proxies: config.trusted_proxies.clone(),
        guesses: Default::default(),
    };
    let metrics = Metrics::default();
    let log = PurgeLog::start(redis.clone(), Audience::Backends, config.redis.roll_call, |_| {}).await?;
    Ok(Arc::new(App {
        caches: Caches::new(config.cache.clone(), log.clone(), &metrics),
        outbox: Arc::new(Outbox::new(db.clone(), redis.clone(), log, &metrics)),
        db,
        redis,
        zones,
        metrics,
        auth: Arc::new(auth),
        tasks: Tasks::default(),
    }))
}

fn read_token(admin_token: Option<&AdminToken>) -> anyhow::Result<Option<AdminToken>> {
    const VARIABLE: &str = "LEVEE_READ_TOKEN";
    let Some(text) = std::env::var_os(VARIABLE) else { return Ok(None) };
    let Ok(token) = text.to_string_lossy().parse::<AdminToken>() else {
        bail!("{VARIABLE} must be visible ASCII characters, without spaces");
    };
    match admin_token {
        Some(admin) if admin.header_value() != token.header_value() => Ok(Some(token)),
        _ => bail!("{VARIABLE} needs a different LEVEE_ADMIN_TOKEN beside it"),
    }
}

/// The state of [`wrap_request`].
struct MiddlewareState {
    app: Arc<App>,
    users: Arc<Users>,
    metrics: RequestMetrics,
    admin_writes: HashSet<(String, String)>,
}

async fn router(
    app: &Arc<App>,
    sales: Sales,
    follower: Option<Arc<Follower>>,
    config: &Config,
) -> anyhow::Result<Router> {
    let users = Users::new(app, &config.login, config.follow_binlog)?;
    status::warn_of_hmdp_orders(app).await;
    let routes = Routes::new()
        .merge(shops::routes(app))
        .merge(users.routes())
        .merge(sales.routes)
        .merge(binlog::routes(follower.clone()))
        .merge(status::routes(Status::new(app, sales.metrics, follower)))
        .merge(pages::routes()?);
    let admin_writes = web::admin_writes(&routes);
    let routes = web::into_router(routes)
        .fallback(async || ApiResponse::failure(StatusCode::NOT_FOUND, "not_found", "there is no such route"))
        .method_not_allowed_fallback(async || {
            ApiResponse::failure(StatusCode::METHOD_NOT_ALLOWED, "bad_method", "this route does not take this method")
        });
    let state = MiddlewareState {
        app: app.clone(),
        users,
        metrics: RequestMetrics::new(&app.metrics, config.log.access),
        admin_writes,
    };
    Ok(routes.layer(middleware::from_fn_with_state(Arc::new(state), wrap_request)))
}

/// The middleware around every route: logging and metrics, login lookup, the timeout, the language, 304s and default headers.
async fn wrap_request(State(state): State<Arc<MiddlewareState>>, request: Request, next: Next) -> Response {
    web::observe(&state.metrics, request, async |mut request| {
        let if_none_match = request.headers().get(header::IF_NONE_MATCH).cloned();
        let language = web::language_of(request.headers());
        let respond = async {
            let login = state.users.identify(request.headers()).await;
            request.extensions_mut().insert(login);
            request.extensions_mut().insert(state.app.auth.clone());
            // Other routes must treat an operator's token like any unknown one, since they do not count guesses.
            let is_admin_write = state.app.auth.is_operator(request.headers())
                && request.extensions().get().is_some_and(|path: &MatchedPath| {
                    state.admin_writes.contains(&(request.method().to_string(), path.as_str().to_owned()))
                });
            if !is_admin_write {
                return next.run(request).await;
            }
            admin::around_write(&state.app, request, next).await.into_response()
        };
        let mut response = timeout(REQUEST_TIMEOUT, respond).await.unwrap_or_else(|_| {
            Error::unavailable("the backend", format!("no answer in {REQUEST_TIMEOUT:?}")).into_response()
        });
        web::translate(&mut response, language);
        if let Some(if_none_match) = if_none_match {
            web::revalidate(&if_none_match, &mut response);
        }
        let headers = response.headers_mut();
        headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
        headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        response
    })
    .await
}

/// Serves until SIGTERM or SIGINT, and then waits for the requests in progress.
async fn serve(listener: TcpListener, router: Router) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tracing::info!("listening on http://{}", listener.local_addr()?);
    // Half of the file descriptors at most, so that clients cannot take those that the database and Redis need.
    let open_files = rlimit::increase_nofile_limit(u64::MAX).or_else(|_| rlimit::Resource::NOFILE.get_soft())?;
    let (max_connections, draining) = ((open_files / 2).min(MAX_CONNECTIONS) as usize, CancellationToken::new());
    let mut server = tokio::spawn(serve_http(listener, router, max_connections, draining.clone()));

    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        _ = &mut server => bail!("the listener has stopped accepting connections"),
    }
    tracing::info!("stopping");
    draining.cancel();
    match timeout(DRAIN_TIMEOUT, server).await {
        Ok(ended) => ended?,
        Err(_) => tracing::warn!("some requests were still open after {DRAIN_TIMEOUT:?}"),
    }
    Ok(())
}
