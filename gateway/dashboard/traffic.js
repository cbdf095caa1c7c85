// The tables of routes, costly URLs, hot keys and reasons for not storing.

import { find, html, show } from "./dom.js";
import { count, latency, percent, rate } from "./format.js";
import { SOURCES, bar, share, table, withHint } from "./parts.js";

/** @import { SampledUrl, Stats, Traffic } from "./types.js" */

/** Each reason's name, and what would have let the response be stored. @type {Record<string, [string, string]>} */
const REASONS = {
  no_store: ["The origin said no-store", "Have it send max-age, or Levee-Cache-Control."],
  private: ["The origin said private", "If it is the same for everybody, have it send Levee-Cache-Control."],
  no_lifetime: ["No lifetime and no validator", "Send Cache-Control: max-age, or give the route a ttl."],
  status: ["The status is not cacheable", "Have the origin give it a lifetime, or for a 404 set not_found_ttl."],
  expired: ["Already expired on arrival", "Check max-age, Age and the origin’s clock."],
  set_cookie: ["The response sets a cookie", "Send public, or set ignore_set_cookie."],
  cookie: ["The request had a cookie", "Let the origin give the lifetime, or set keep_cookies or key_cookies."],
  key_cookie: ["The response changes a cookie in the key", ""],
  authorization: ["The request had Authorization", "Send public or s-maxage if it is the same for everybody."],
  vary: ["Vary cannot be matched", "Have the origin send a narrower Vary."],
  endless: ["An endless stream", ""],
  too_large: ["Larger than an entry may be", "Raise memory.max_object_size, or add a [disk] and a strong ETag."],
  no_room: ["Too many large bodies were on their way", "Slow clients hold them. A larger memory.size leaves more room."],
  trailers: ["The response ends in trailers", ""],
  bad_groups: ["Cache-Groups is malformed or too long", ""],
  request: ["The request said no-store, or was a HEAD", "Set ignore_request_directives."],
  purged: ["Purged while it was being fetched", ""],
  bypass: ["The route or the request bypasses the cache", "See the route’s cache, bypass_cookies and bypass_headers."],
};

/** The same for a read that went to the origin although its response can be stored. @type {[string, string]} */
const STORED = ["Fetched and stored", "Normal for a first request. If it recurs, lengthen its lifetime or set stale_while_revalidate."];
/** @type {Record<string, [string, string]>} */
const FETCHES = { ...REASONS, slices: ["Missing slices were fetched", "A larger disk.size keeps more."] };

/** The rows that each list of URLs shows. @type {Map<string, SampledUrl[]>} */
const shown = new Map();

/**
 * While the keyboard's focus is in a list, its rows keep their places. Otherwise Enter would explain another URL.
 * @type {(selector: string, latest: SampledUrl[]) => SampledUrl[]}
 */
function steady(selector, latest) {
  const held = find(selector).contains(document.activeElement) ? shown.get(selector) : undefined;
  const rows = held?.map((row) => latest.find(({ key }) => key === row.key) ?? row) ?? latest;
  shown.set(selector, rows);
  return rows;
}

/** @type {(url: string) => Element} */
const explainButton = (url) =>
  html("button", { class: "link", type: "button", value: url, title: `Explain ${url}` }, html("code", {}, url.replace(/^\w+:\/\//, "")));

/** @param {Stats} stats */
export function showTraffic({ routes, hot_keys, costly_urls, not_stored }) {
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
      steady("#hot-keys", hot_keys).map(({ key, requests, hits }) => [explainButton(key), count(requests), percent(hits / requests)]),
      "No request came in the last minute.",
    ),
  );

  show(
    "#costly",
    table(
      ["URL", "Why", "Requests", "Time in all"],
      steady("#costly", costly_urls).map(({ key, requests, micros, reason }) => [
        explainButton(key),
        withHint(...(reason === null ? STORED : (FETCHES[reason] ?? [reason, ""]))),
        count(requests),
        latency(micros / 1e6),
      ]),
      "No read reached the origin in the last minute.",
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
