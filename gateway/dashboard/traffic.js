// The tables of routes, hot keys and reasons for not storing.

import { html, show } from "./dom.js";
import { count, latency, percent, rate } from "./format.js";
import { SOURCES, bar, share, table, withHint } from "./parts.js";

/** @import { Stats, Traffic } from "./types.js" */

/** Each reason's name, and what would have let the response be stored. @type {Record<string, [string, string]>} */
const REASONS = {
  no_store: ["The origin said no-store", ""],
  private: ["The origin said private", ""],
  no_lifetime: ["No lifetime and no validator", "Send Cache-Control: max-age, or give the route a ttl."],
  status: ["The status is not cacheable", ""],
  expired: ["Already expired on arrival", "Check max-age, Age and the origin’s clock."],
  set_cookie: ["The response sets a cookie", "Send public, or set ignore_set_cookie."],
  cookie: ["The request had a cookie", "Let the origin give the lifetime, or set keep_cookies or key_cookies."],
  key_cookie: ["The response changes a cookie in the key", ""],
  authorization: ["The request had Authorization", "Send public or s-maxage if it is the same for everybody."],
  vary: ["Vary cannot be matched", ""],
  endless: ["An endless stream", ""],
  too_large: ["Larger than an entry may be", "See memory.max_object_size."],
  no_room: ["Too many large bodies were on their way", "Slow clients hold them. A larger memory.size leaves more room."],
  trailers: ["The response ends in trailers", ""],
  bad_groups: ["Cache-Groups is malformed or too long", ""],
  request: ["The request said no-store, or was a HEAD", ""],
  purged: ["Purged while it was being fetched", ""],
  bypass: ["The route or the request bypasses the cache", ""],
};

/** @param {Stats} stats */
export function showTraffic({ routes, hot_keys, not_stored }) {
  // Sort by total, because rows sorted by rate would keep changing places.
  const busiest = Object.entries(routes).sort(([, a], [, b]) => b.requests.total - a.requests.total);
  show(
    "#routes",
    table(
      ["Route", "Answered by", "Rate", "Requests", "Hit ratio", "Median", "99th", "5xx"],
      busiest.map(([name, traffic]) => [
        html("code", {}, name),
        sourceBar(traffic),
        rate(traffic.requests.rate),
        count(traffic.requests.total),
        percent(traffic.hit_ratio),
        latency(traffic.p50),
        latency(traffic.p99),
        html("span", { class: traffic.server_errors.rate ? "failed" : "" }, count(traffic.server_errors.total)),
      ]),
      "No route has had a request yet.",
    ),
  );

  show(
    "#hot-keys",
    table(
      ["URL", "Requests", "Hits"],
      hot_keys.map(({ key, requests, hits }) => [
        html("button", { class: "link", type: "button", value: key, title: `Explain ${key}` }, html("code", {}, key.replace(/^\w+:\/\//, ""))),
        count(requests),
        percent(hits / requests),
      ]),
      "No request came in the last minute.",
    ),
  );

  const commonest = Object.entries(not_stored).sort(([, a], [, b]) => b.responses.total - a.responses.total);
  show(
    "#not-stored",
    table(
      ["Reason", "Rate", "Responses"],
      commonest.map(([reason, { responses, routes }]) => {
        const [name, advice] = REASONS[reason] ?? [reason.replaceAll("_", " "), ""];
        const [first, ...rest] = Object.keys(routes).sort((a, b) => routes[b] - routes[a]);
        const where = rest.length ? `Mostly on ${first}.` : `On ${first}.`;
        return [withHint(name, `${where} ${advice}`), rate(responses.rate), count(responses.total)];
      }),
      "The cache has refused no response.",
    ),
  );
}

/** @type {(traffic: Traffic) => Element} */
function sourceBar(traffic) {
  const used = SOURCES.filter(([source]) => share(traffic, source) > 0);
  const label = used.map(([source, name]) => `${name} ${percent(share(traffic, source))}`).join(", ");
  return bar(label, used.map(([source]) => [source, share(traffic, source)]));
}
