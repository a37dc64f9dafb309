// The page's state, what changes it, and which views are drawn again when it does.

import { href, noSubject, readAddress, subjectOf } from './address.js';
import { assignColours } from './colours.js';
import { detailsView, followSubject, overlayOf } from './details.js';
import { find, keyOf, render } from './dom.js';
import { drainsView } from './drains.js';
import * as whatIf from './failure.js';
import { Feed } from './feed.js';
import { qualified } from './format.js';
import { rolloutsView } from './group.js';
import { bannersView, connectionView, membersView } from './health.js';
import { keepTabStop, steerLinks, steerMap } from './keyboard.js';
import { mapView, scrollToTile } from './map.js';
import { forgetLengths } from './more.js';
import { queueView, violationsView } from './queue.js';
import { foundView, matchesView, meantBy } from './search.js';
import { legendView, levelsView } from './toolbar.js';
import { totalsView } from './totals.js';

const $ = (id) => document.getElementById(id);

const map = new Feed(() => {
  assignColours(map.data?.legend ?? []);
  if (entered && map.data?.search === (address.selector ?? '')) openMeant();
  draw();
});
const health = new Feed(draw, 5000);
const failure = new Feed(draw);
const subjectFeeds = { details: new Feed(draw), explanation: new Feed(draw), history: new Feed(draw) };
const lists = { rollouts: new Feed(draw), drains: new Feed(draw), queue: new Feed(draw), violations: new Feed(draw) };

let address = {};
/** What the details are about. */
let subject;
/** Where focus returns when a pane closes, by the pane's id. */
const openers = {};
/** The id of a part of the page to go to, and a CSS selector of a tile to scroll to, once they are drawn. */
let soughtPart, soughtTile;
/** What the map was last drawn from. It is too large to draw for each change of a panel. */
let drawnFrom = [];
/** The timer for text that has yet to be searched for; whether it only refines the last step of history; and whether Enter followed it. */
let typing, refining, entered;

const actions = {
  go(changes) {
    visit(href(changes));
  },
  select(selector) {
    $('selector').value = selector;
    actions.go({ selector });
  },
  closeDetails: () => actions.go(noSubject),
  closeFailure: () => actions.go({ fail: undefined }),
  redraw() {
    follow();
    draw();
  },
};

function visit(hash, replace) {
  history[replace || hash === (location.hash || '#') ? 'replaceState' : 'pushState'](null, '', hash);
  show();
}

/** Brings the page into line with its address. */
function show() {
  const [before, subjectBefore] = [address, subject];
  address = readAddress();
  subject = subjectOf(address);
  refining = entered = false;
  soughtPart = undefined;
  if (address.selector !== before.selector) {
    $('selector').value = address.selector ?? '';
    soughtTile = address.selector && '.found, .matched';
  }
  const returns = [
    address.fail !== before.fail && changePane('failure', address.fail, [failure]),
    subject?.id !== subjectBefore?.id && changePane('details', subject, Object.values(subjectFeeds)),
  ];
  if (subject && subject.id !== subjectBefore?.id) soughtTile = '.chosen';
  soughtPart = address.at ?? soughtPart;
  const back = !soughtPart && returns.find(Boolean);
  document.title = subject && subject.kind !== 'list' ? `${subject.namespace ? qualified(subject) : subject.name} · schedd` : 'schedd';
  follow();
  draw();
  if (back) (find(back.region, back.key) ?? (back.region.checkVisibility() ? back.region : $('map'))).focus();
}

/** Empties a pane for its next content. If it has none, it returns where focus should go. */
function changePane(id, content, feeds) {
  const from = document.activeElement;
  const inside = $(id).contains(from);
  feeds.forEach((feed) => feed.clear());
  forgetLengths(id);
  if (!content) return inside && (openers[id] ?? { region: $('map') });
  // Details that give way to a what-if pass on where they were opened from.
  if (!subject && $('details').contains(from)) openers[id] = openers.details;
  else if (!inside) openers[id] = { key: keyOf(from), region: from.closest('#selector, [tabindex="-1"][id]') ?? $('map') };
  soughtPart = id;
  return undefined;
}

function follow() {
  const selector = address.selector ?? '';
  map.follow('map', 'by' in address ? { selector, by: address.by } : { selector });
  if (subject) followSubject(subject, selector, subjectFeeds);
  if (address.fail) failure.follow('failure', whatIf.parameters(address.fail, selector, subject));
}

function draw() {
  const state = health.orphaned ? 'lost' : health.data?.state ?? 'connecting';
  const context = { ...subjectFeeds, subject, address, map: map.data, failure: failure.data, live: state === 'live', actions };
  document.body.dataset.state = state;
  render($('totals'), totalsView(map.data, lists.violations.data));
  render($('connection'), connectionView(state));
  render($('banners'), bannersView(health, map.data));
  render($('matches'), matchesView(map.data));
  render($('found'), foundView(map.data));
  render($('details'), subject && detailsView(context));
  render($('failure'), address.fail && whatIf.view(failure, context));
  render($('rollouts'), rolloutsView(lists.rollouts, actions));
  render($('drains'), drainsView(lists.drains, actions));
  render($('queue'), queueView(lists.queue, actions));
  render($('violations'), violationsView(lists.violations, actions));
  render($('members'), membersView(health.data, state));
  drawMap(context);

  // On a new page, the lists above a part have yet to take their room.
  const filling = address.at && ['connecting', 'live'].includes(state) && !Object.values(lists).every((feed) => feed.data || feed.error || feed.asking);
  if (soughtPart && !filling && $(soughtPart)?.checkVisibility()) {
    $(soughtPart).focus({ preventScroll: true });
    $(soughtPart).scrollIntoView({ block: 'start' });
    soughtPart = undefined;
  }
}

function drawMap(context) {
  const sources = [map.data, map.error, failure.data, subjectFeeds.details.data, subjectFeeds.explanation.data];
  if (sources.every((source, i) => source === drawnFrom[i]) && drawnFrom.length > 0) return;
  drawnFrom = sources;
  render($('levels'), levelsView(map.data, actions));
  render($('legend'), legendView(map.data, actions));
  render($('map'), mapView(map, [whatIf.overlay(failure.data), overlayOf(context)], actions));
  keepTabStop($('map'));
  $('selector').setAttribute('aria-invalid', Boolean(map.data?.searchError));
  if (soughtTile && map.data?.search === (address.selector ?? '') && scrollToTile($('map'), soughtTile)) soughtTile = undefined;
}

/** Makes one step of history of all that is typed in a row. */
function search() {
  clearTimeout(typing);
  visit(href({ selector: $('selector').value }), refining);
  refining = true;
}

function openMeant() {
  entered = false;
  const changes = meantBy(map.data);
  if (changes) actions.go(changes);
}

$('selector').addEventListener('input', () => {
  clearTimeout(typing);
  typing = setTimeout(search, 150);
});

$('selector').addEventListener('keydown', (event) => {
  if (event.key !== 'Enter') return;
  search();
  entered = true;
  if (map.data?.search === $('selector').value) openMeant();
});

document.addEventListener('keydown', (event) => {
  const inBox = event.target === $('selector');
  if (event.key === '/' && !inBox && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    $('selector').focus();
    $('selector').select();
  } else if (event.key === 'Escape') {
    if ((inBox && event.target.value) || !(subject || address.fail)) actions.select('');
    else if (subject && !$('failure').contains(event.target)) actions.closeDetails();
    else actions.closeFailure();
  }
});

// Left to the browser, a link to the present address would do nothing.
document.addEventListener('click', (event) => {
  const link = event.target.closest('a[href^="#"]');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  visit(link.getAttribute('href'));
});

// A hidden page asks nothing, so when it returns it does not know that it is live.
document.addEventListener('visibilitychange', () => {
  if (document.hidden) return;
  health.clear();
  health.follow('health', {});
  draw();
});

// Ages grow while nothing changes.
setInterval(draw, 20000);

window.addEventListener('hashchange', show);
steerMap($('map'));
steerLinks($('selector'), [$('matches'), $('found')]);
health.follow('health', {});
for (const [name, feed] of Object.entries(lists)) feed.follow(name, {});
show();
