//! Assembles a page that has Edge Side Includes.
//!
//! The page is held until every fragment is there. Its status and its `Cache-Control` depend on them all, and a client
//! never gets half a page with a 200.

mod assembly;
mod compressed;
mod pieces;
mod sharing;

use self::assembly::{Assembly, Failure, Read};
use self::pieces::Pieces;
use self::sharing::Sharing;
use super::origin::{RequestContext, ResponseBuilder};
use super::pipeline::{Deferred, Pipeline};
use super::{auth, conversion};
use crate::app::http::{Body, Esi, RequestBody, Response, ResponseHead, Source, fields, pages};

/// They describe the template, and would be wrong for the page. `Date` goes because the page's lifetime starts now.
const TEMPLATE_HEADERS: [&str; 5] = ["accept-ranges", "content-length", "date", "etag", "last-modified"];

/// Continues where [`Pipeline::try_ready`] stopped.
pub(crate) async fn respond<'a>(
    pipeline: &'a Pipeline<'a>,
    deferred: Deferred<'a>,
    body: RequestBody,
    context: &RequestContext,
) -> Response {
    let response = auth::respond(pipeline, deferred, body, context).await;
    if response.esi.needs_assembly() { Box::pin(assemble(pipeline, response, context)).await } else { response }
}

async fn assemble(pipeline: &Pipeline<'_>, mut page: Response, context: &RequestContext) -> Response {
    let (cache_status, extra_headers) = (page.cache_status, std::mem::take(&mut page.extra_headers));
    match try_assemble(pipeline, page, context).await {
        Ok(response) => Response { cache_status, extra_headers, ..response },
        Err(failure) => {
            let (path, observer) = (pipeline.routed.request.path(), &pipeline.snapshot.shared.observer);
            observer.warn(format_args!("the ESI page {path:?} cannot be assembled: {failure}"));
            let status = if failure == Failure::NoRoom { 503 } else { 502 };
            let line = format!("The page cannot be assembled: {failure}.");
            Response::new(pages::text(status, &line), Source::Error).with_cache_status(cache_status)
        }
    }
}

async fn try_assemble(
    pipeline: &Pipeline<'_>,
    mut page: Response,
    context: &RequestContext,
) -> Result<Response, Failure> {
    let (routed, assembly) = (&pipeline.routed, Assembly::new(pipeline, context));
    let prepared = page.prepared.clone();
    let (head, sharing) = (prepared.to_head(), Sharing::of_page(&page));
    if routed.request.method == "HEAD" && matches!(page.esi, Esi::Unparsed) && page.stream.is_none() {
        // The origin has sent no body, so neither the page's length nor its fragments are known.
        return finish(pipeline, head, None, Sharing::PRIVATE.and(sharing), page.source).await;
    }
    let (start, rest) = match assembly.read(&mut page).await? {
        Read::TooLarge(start, _) if routed.parse_esi(&start).is_some() => return Err(Failure::TooLarge),
        Read::TooLarge(start, rest) => (start, Some(rest)),
        Read::Whole(body) => match assembly::template_of(routed, &page, &body) {
            Some(template) => {
                let expanded = assembly.expand(routed, &body, &template, 1).await?;
                let pieces = assembly.into_pieces(expanded.pieces, None);
                return finish(pipeline, head, Some(pieces), sharing.and(expanded.sharing), page.source).await;
            }
            None => (body, None),
        },
    };
    // It has no tags after all, and so is sent like any other response.
    let builder = ResponseBuilder::assembled(routed, head, pipeline.budget(), page.source);
    let response = builder.read(assembly.into_pieces(vec![start], rest).into()).await.map_err(|_| Failure::Broken)?;
    Ok(conversion::apply_conditions(&routed.request, Response { age: page.age, ..response }))
}

/// Builds the response from the template's head and the assembled body.
async fn finish(
    pipeline: &Pipeline<'_>,
    head: ResponseHead<'_>,
    body: Option<Pieces>,
    sharing: Sharing,
    source: Source,
) -> Result<Response, Failure> {
    let (cache_control, mut digits) = (sharing.to_string(), itoa::Buffer::new());
    // Rebind `head` with a shorter lifetime, so that it can borrow those two.
    let mut head = head;
    head.headers.retain(|header| {
        let name = header.name;
        !fields::is_one_of(name, &TEMPLATE_HEADERS)
            && !fields::is_one_of(name, &fields::DIGESTS)
            && !fields::is_cache_control(name)
    });
    head.set("Cache-Control", cache_control.as_bytes());
    if let Some(body) = &body {
        head.set("Content-Length", digits.format(body.len()).as_bytes());
    }
    // A private page is unlikely to be assembled alike again.
    if let Some(body) = body.as_ref().filter(|_| pipeline.routed.route.config.compress && !sharing.is_private)
        && let Some(prepared) = Box::pin(compressed::page(pipeline, &mut head, body)).await
    {
        return Ok(Response::new(prepared.into(), source));
    }
    let builder = ResponseBuilder::assembled(&pipeline.routed, head, pipeline.budget(), source);
    let response = builder.read(body.map(Body::from).unwrap_or_default()).await.map_err(|_| Failure::Broken)?;
    Ok(Response { esi: if sharing.is_private { Esi::Private } else { Esi::None }, ..response })
}
