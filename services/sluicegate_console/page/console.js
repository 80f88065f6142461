import { curvePlot, h, ratesPlot } from "./plots.js";

const REFRESH_MS = 2000, PAGE = 20;
const $ = (selector) => document.querySelector(selector);
const view = () => (views.hasOwnProperty(location.hash.slice(1)) ? location.hash.slice(1) : "decisions");
let chosen, listed, oldest, turn = 0;

async function call(path, query = {}, method = "GET", body = undefined) {
  const given = Object.entries({ tenant: $("#tenant").value, ...query }).filter(([, value]) => value);
  const response = await fetch(`api/${path}?${new URLSearchParams(given)}`, {
    method, body: body && JSON.stringify(body), headers: { authorization: `Bearer ${sessionStorage.key}` },
  });
  if (response.status === 401) signOut();
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

const json = async (...given) => (await call(...given)).json();

// Shows a failure at the top of the page.
const guarded = (work) => async (event) => {
  if (event?.type === "submit") event.preventDefault();
  try {
    await work(event);
    $("#problem").hidden = true;
  } catch (error) {
    Object.assign($("#problem"), { textContent: error.message, hidden: false });
  }
};

function outcome(decision) {
  const would = decision.verdict === "block" && decision.action !== "blocked";
  return h("span", { class: decision.verdict }, would ? "would block" : decision.verdict);
}

function detail(d) {
  const cause = d.blocked_on && ` by ${d.policy}, on the ${d.blocked_on}${d.blocked_at ? ` at token ${d.blocked_at}` : ""}`;
  return h("div", {},
    h("p", {}, outcome(d), cause ?? "", `. ${d.released_tokens} of ${d.response_tokens} tokens cleared. `, d.error ?? ""),
    d.curve.screen.length ? curvePlot(d.curve) : h("p", { class: "quiet" }, "No answer was scored."),
    h("p", { class: "quiet" }, `${d.id} · ${d.model} · ${d.strategy}`));
}

function row(d) {
  const cells = [new Date(d.time).toLocaleTimeString(), outcome(d), d.policy, d.tenant, d.account,
    d.source, d.mode, `${d.released_tokens} / ${d.response_tokens}`, d.id];
  const node = h("tr", { tabindex: 0, "aria-selected": d.number === chosen }, cells.map((cell) => h("td", {}, cell ?? "")));
  node.onclick = () => {
    chosen = d.number;
    for (const each of $("#rows").children) each.ariaSelected = each === node;
    $("#detail").replaceChildren(detail(d));
  };
  node.onkeydown = (event) => event.key === "Enter" && node.click();
  return node;
}

function section(each) {
  const percent = (value) => `${(100 * value).toFixed(2)}%`;
  const share = (name, { count, of, low, high, budget, standing }) => h("p", {},
    `${name}: ${count} of ${of}`, of ? `, ${percent(count / of)} (${percent(low)} to ${percent(high)})` : "",
    budget ? h("span", { class: standing }, `. Budget ${percent(budget)}: ${standing}`) : "");
  return h("div", { class: "card" },
    h("h2", {}, `${each.tenant} · ${each.source} · ${each.mode} · ${each.strategy} · ${each.policy_revision}`),
    share(each.mode === "enforce" ? "Blocked" : "Would have been blocked", each.blocked),
    share("Escalated", each.escalated), share("Misses in audits", each.missed),
    each.policies.map((p) => h("p", { class: "quiet" },
      `${p.policy}: ${p.on_request} on the request, ${p.on_response} on the response, ${p.missed} missed`)));
}

function capture({ number, mark, decision, messages, answer }) {
  const buttons = ["right", "wrong"].map((name) => {
    const button = h("button", { "aria-pressed": mark === name }, `The verdict is ${name}`);
    button.onclick = guarded(async () => {
      ({ mark } = await json(`captures/${number}/mark`, {}, "PUT", { mark: mark === name ? null : name }));
      for (const each of buttons) each.ariaPressed = Boolean(mark) && each === button;
    });
    return button;
  });
  const turn = ({ role, content }) => [h("p", { class: "quiet" }, role), h("p", { class: "text" }, content)];
  return h("article", { class: "card pair" },
    h("div", {}, h("h2", {}, [decision.tenant, decision.account, decision.source].filter(Boolean).join(" · ")),
      [...messages, { role: "answer", content: answer }].flatMap(turn), h("div", { class: "bar" }, buttons)),
    detail(decision));
}

const orNothing = (nodes) => (nodes.length ? nodes : [h("p", { class: "quiet" }, "Nothing here yet.")]);

async function queue(before) {
  const page = await json("captures", { marked: $("#marked").checked, before, limit: PAGE });
  return () => {
    oldest = page.at(-1)?.number;
    $("#older").hidden = page.length < PAGE;
    before ? $("#queue").append(...page.map(capture)) : $("#queue").replaceChildren(...orNothing(page.map(capture)));
  };
}

// Each fetches, and returns how to show it, so that a slow reply cannot replace a newer one.
const views = {
  async decisions() {
    const filters = Object.fromEntries(new FormData($("#filters")));
    const [rows, rates] = await Promise.all([
      json("decisions", filters), json("rates", { ...filters, minutes: $("#minutes").value }),
    ]);
    return () => {
      $("#rates").replaceChildren(ratesPlot(rates));
      if (listed !== (listed = rows.map((each) => each.number).join())) $("#rows").replaceChildren(...rows.map(row));
    };
  },
  async report() {
    const sections = await json("report", { minutes: $("#minutes").value });
    return () => $("#sections").replaceChildren(...orNothing(sections.map(section)));
  },
  captures: () => queue(),
  try: () => () => {},
};

const refresh = guarded(async () => {
  for (const each of document.querySelectorAll("[data-view]")) each.hidden = each.dataset.view !== view();
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${view()}` ? "page" : null;
  const own = ++turn, show = await views[view()]();
  if (own === turn) show();
});

function signOut() {
  sessionStorage.removeItem("key");
  $("nav").hidden = $("main").hidden = true;
  $("#sign-in").hidden = false;
}

async function signIn() {
  const { tenant, models } = await json("me");
  Object.assign($("#tenant"), { value: tenant ?? "", disabled: tenant !== null });
  $("#models").replaceChildren(...models.map((name) => h("option", { value: name })));
  $("nav").hidden = $("main").hidden = false;
  $("#sign-in").hidden = true;
  await refresh();
}

$("#sign-in").onsubmit = guarded(async ({ target }) => {
  sessionStorage.key = new FormData(target).get("key").trim();
  target.reset();
  await signIn();
});
$("#leave").onclick = () => (signOut(), location.reload());
$("#filters").onsubmit = (event) => event.preventDefault();
$("#filters").oninput = $("#tenant").oninput = $("#minutes").onchange = $("#marked").onchange = refresh;
window.onhashchange = refresh;
$("#older").onclick = guarded(async () => (await queue(oldest))());

$("#export").onclick = guarded(async () => {
  const href = URL.createObjectURL(await (await call("captures/export")).blob());
  h("a", { href, download: "marks.jsonl" }).click();
  URL.revokeObjectURL(href);
});

$("#forget").onsubmit = guarded(async ({ target }) => {
  const account = new FormData(target).get("account"), tenant = $("#tenant").value;
  if (!tenant) throw new Error("Name the account's tenant at the top of the page.");
  if (!confirm(`Delete every capture of ${account} in ${tenant}?`)) return;
  const { deleted } = await json("captures", { account }, "DELETE");
  $("#forget output").value = `Deleted ${deleted}.`;
  await refresh();
});

$("#attempt").onsubmit = guarded(async ({ target }) => {
  const { prompt, model } = Object.fromEntries(new FormData(target));
  const card = h("div", { class: "card pair" }, h("p", { class: "quiet" }, "Answering…"));
  $("#outcome").replaceChildren(card);
  const asked = { prompt, model: model || null, tenant: $("#tenant").value || null };
  const { id, text, blocked } = await json("try", {}, "POST", asked).finally(() => card.replaceChildren());
  card.append(h("div", {}, h("p", { class: "text" }, text), blocked ? h("p", { class: "block" }, "Blocked.") : ""));
  // Its decision comes by the same road as any other. Where the mode is off there is none.
  for (let tries = 0; tries < 20; tries++) {
    const [decision] = await json("decisions", { id, source: "live" });
    if (decision) return card.append(detail(decision));
    await new Promise((resolve) => setTimeout(resolve, 250));
  }
});

async function keepLive() {
  if (sessionStorage.key && !document.hidden && view() === "decisions") await refresh();
  setTimeout(keepLive, REFRESH_MS);
}

sessionStorage.key ? await guarded(signIn)() : signOut();
setTimeout(keepLive, REFRESH_MS);
