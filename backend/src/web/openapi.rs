//! `/openapi.json`. A route is mounted from its handler's `#[utoipa::path]`, so none can be left out of the description.
//!
//! A handler declares only what is its own. This module adds what all share: the envelope around its `data`, the errors,
//! and the path's parameters. A response with a description of its own has no envelope.

use std::{collections::HashSet, sync::Arc};

use axum::{Extension, Router};
use serde_json::{Value, json};
use utoipa_axum::router::OpenApiRouter;

pub(crate) type Routes = OpenApiRouter;

/// Mounts handlers that share a state: `routes![state => create, list]`.
macro_rules! routes {
    ($state:expr => $($handler:path),+ $(,)?) => {
        utoipa_axum::router::OpenApiRouter::new()$(.routes(utoipa_axum::routes!($handler)))+.with_state::<()>($state)
    };
}
pub(crate) use routes;

const ERRORS: [(&str, &str); 9] = [
    ("400", "Malformed input. `errorMsg` names the field"),
    ("401", "No login, or no admin token"),
    ("403", "The token can only read"),
    ("404", "No such route or file"),
    ("409", "A request with this Idempotency-Key is still running"),
    ("413", "The body is too large"),
    ("422", "The Idempotency-Key was used for another request"),
    ("429", "Too many attempts"),
    ("503", "The database, Redis or another service is unavailable"),
];

#[utoipa::path(
    get, path = "/openapi.json", summary = "This description",
    responses((status = 200, description = "OpenAPI 3.1", content_type = "application/json")),
)]
async fn describe(Extension(document): Extension<Arc<Value>>) -> axum::Json<Value> {
    axum::Json(Value::clone(&document))
}

/// The method and the path of each route that changes something for an administrator.
pub(crate) fn admin_writes(routes: &Routes) -> HashSet<(String, String)> {
    let (document, mut found) = (json!(routes.get_openapi()), HashSet::new());
    for (path, item) in document["paths"].as_object().into_iter().flatten() {
        let writes =
            item.as_object().into_iter().flatten().filter(|(method, it)| *method != "get" && is_for(it, "admin"));
        found.extend(writes.map(|(method, _)| (method.to_uppercase(), path.clone())));
    }
    found
}

fn is_for(operation: &Value, role: &str) -> bool {
    operation["security"].as_array().into_iter().flatten().any(|it| it.get(role).is_some())
}

pub(crate) fn into_router(routes: Routes) -> Router {
    let (router, mut api) = routes.split_for_parts();
    let (own_router, own_api) = routes![() => describe].split_for_parts();
    api.merge(own_api);
    router.merge(own_router.layer(Extension(Arc::new(complete(json!(api))))))
}

fn complete(mut document: Value) -> Value {
    let mut paths = json!({});
    for (path, item) in document["paths"].as_object_mut().into_iter().flatten() {
        let path = path.replace("{*", "{");
        for (method, operation) in item.as_object_mut().into_iter().flatten() {
            complete_operation(&path, method, operation);
        }
        paths[path] = item.take();
    }
    document["paths"] = paths;
    document["info"] = json!({ "title": "levee-backend", "version": env!("CARGO_PKG_VERSION") });
    // Relative, so that it is right under a gateway's `/api` too.
    document["servers"] = json!([{ "url": "." }]);
    let bearer = |description| json!({ "type": "http", "scheme": "bearer", "description": description });
    document["components"]["securitySchemes"] = json!({
        "admin": bearer("LEVEE_ADMIN_TOKEN, or for a GET also LEVEE_READ_TOKEN"),
        "user": bearer("A login token. The levee_token cookie works too"),
    });
    document["components"]["schemas"]["Failure"] = json!({
        "type": "object",
        "required": ["success", "errorCode", "errorMsg"],
        "properties": { "success": { "const": false }, "errorCode": { "type": "string" }, "errorMsg": { "type": "string" } },
    });
    document
}

fn complete_operation(path: &str, method: &str, operation: &mut Value) {
    let role = ["user", "admin"].into_iter().find(|role| is_for(operation, role)).unwrap_or("public");
    let is_admin_write = is_for(operation, "admin") && method != "get";

    let names = path.split('{').skip(1).filter_map(|rest| rest.split('}').next());
    let mut parameters = Vec::from_iter(names.map(|name| {
        let is_id = name == "id" || name.ends_with("Id");
        let schema = if is_id { json!({ "$ref": "#/components/schemas/Id" }) } else { json!({ "type": "string" }) };
        json!({ "name": name, "in": "path", "required": true, "schema": schema })
    }));
    parameters.extend(operation["parameters"].as_array().cloned().unwrap_or_default());
    if is_admin_write {
        let schema = json!({ "type": "string", "minLength": 1, "maxLength": 255 });
        parameters.push(json!({ "name": "Idempotency-Key", "in": "header", "schema": schema }));
    }

    let failure = json!({ "$ref": "#/components/schemas/Failure" });
    let response = |description: &str, schema: &Value| json!({ "description": description, "content": { "application/json": { "schema": schema } } });
    let mut responses = json!({ "200": operation["responses"]["200"] });
    if responses["200"]["description"].as_str().is_none_or(str::is_empty) {
        let declared = responses["200"]["content"].as_object().and_then(|content| content.values().next());
        let data = declared.map_or(json!({}), |content| content["schema"].clone());
        let properties = json!({ "success": { "const": true }, "data": data, "warning": { "type": "string" } });
        let success = json!({ "type": "object", "required": ["success"], "properties": properties });
        responses["200"] =
            response("A success, or a refusal such as `sold_out`", &json!({ "oneOf": [success, failure] }));
        if method != "get" {
            responses["202"] = response("Committed, but caches may show the old state for a moment", &success);
        }
    }
    ERRORS.iter().for_each(|(status, description)| responses[status] = response(description, &failure));

    let words = path.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    operation["operationId"] = words.fold(method.to_owned(), |id, word| id + "_" + word).into();
    (operation["tags"], operation["parameters"], operation["responses"]) =
        (json!([role]), json!(parameters), responses);
    // It is the rest of the handler's comment, which is written for those who read the code.
    operation.as_object_mut().map(|fields| fields.remove("description"));
}
