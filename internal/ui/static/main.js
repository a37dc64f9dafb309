// The page's state, what changes it, and which views are drawn again when it does.

import { assignColours } from './colours.js';
import { detailsView, overlayOf } from './details.js';
import { find, keyOf, render } from './dom.js';
import { Feed } from './feed.js';
import { bannersView, connectionView, membersView, totalsView } from './health.js';
import { keepTabStop, steerMap } from './keyboard.js';
import { mapView } from './map.js';
import { pendingView, violationsView } from './problems.js';
import { legendView, levelsView, matchesView } from './toolbar.js';

const $ = (id) => document.getElementById(id);

const map = new Feed(() => {
  assignColours(map.data?.legend ?? []);
  drawMap();
  drawPanels();
});
const details = new Feed(() => {
  drawMap();
  drawPanels();
});
const health = new Feed(drawPanels);
const pending = new Feed(drawPanels);
const violations = new Feed(drawPanels);

/** The parameters of the map, `selector` and `by`. They are kept in the URL. */
let choices;
/** What the details are about: a `kind` of node, pod or failure, and its parameters. */
let subject;
/** Where focus returns when the details close. */
let opener;

const actions = {
  select(selector) {
    $('selector').value = selector;
    choose({ selector });
  },
  divideBy: (keys) => choose({ by: keys.join(',') }),
  openNode: (name) => open({ kind: 'node', name }),
  openPod: ({ namespace, name }) => open({ kind: 'pod', namespace, name, rows: 20 }),
  openFailure: (nodes, title) => open({ kind: 'failure', nodes, title }),
  findNext(state) {
    const tiles = [...$('map').querySelectorAll(`.tile.${state}`)];
    if (tiles.length === 0) return;
    const next = tiles[(tiles.findIndex((tile) => tile.matches('.chosen')) + 1) % tiles.length];
    next.scrollIntoView({ block: 'center' });
    next.focus();
    next.click();
  },
  showMore() {
    subject.rows *= 5;
    drawPanels();
  },
  checkNow: (name) => ({ pending, violations })[name].start(name, {}, 1000, { now: '' }),
  close,
};

function drawMap() {
  render($('levels'), levelsView(map.data, actions));
  render($('matches'), matchesView(map.data));
  render($('legend'), legendView(map.data, choices.selector, actions));
  render($('map'), mapView(map, overlayOf(subject, details.data), actions));
  keepTabStop($('map'));
  $('selector').setAttribute('aria-invalid', Boolean(map.data?.selectorError));
}

function drawPanels() {
  document.body.dataset.state = health.orphaned ? 'lost' : health.data?.state ?? 'connecting';
  render($('totals'), totalsView(map.data, violations.data, actions));
  render($('connection'), connectionView(document.body.dataset.state));
  render($('banners'), bannersView(health));
  render($('details'), subject && detailsView(subject, details, map.data?.legend ?? [], actions));
  render($('pending'), pendingView(pending, actions));
  render($('violations'), violationsView(violations, actions));
  render($('members'), membersView(health.data));
}

function choose(changes) {
  Object.assign(choices, changes);
  if (!choices.selector) delete choices.selector;
  history.replaceState(null, '', `#${new URLSearchParams(choices)}`);
  map.start('map', choices, 1000);
  if (subject?.kind === 'node') fetchDetails();
}

function readURL() {
  choices = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  actions.select(choices.selector ?? '');
}

function fetchDetails() {
  const { kind, namespace, name, nodes } = subject;
  if (kind === 'node') details.start('node', { name, selector: choices.selector ?? '' }, 1000);
  if (kind === 'pod') details.start('explain', { namespace, name }, 3000);
  if (kind === 'failure') details.start('failure', { nodes });
}

function open(next) {
  const from = document.activeElement;
  if (!$('details').contains(from)) opener = { key: keyOf(from), region: from.closest('[tabindex="-1"][id]') };
  subject = next;
  details.clear();
  fetchDetails();
  drawMap();
  drawPanels();
  $('details').focus({ preventScroll: true });
  $('details').scrollIntoView({ block: 'start' });
}

function close() {
  const region = opener?.region ?? $('map');
  if ($('details').contains(document.activeElement)) (find(region, opener?.key) ?? region).focus();
  subject = undefined;
  details.clear();
  drawMap();
  drawPanels();
}

let typing;
$('selector').addEventListener('input', () => {
  clearTimeout(typing);
  typing = setTimeout(() => choose({ selector: $('selector').value }), 150);
});

document.addEventListener('keydown', (event) => {
  const inBox = event.target === $('selector');
  if (event.key === '/' && !inBox && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    $('selector').focus();
    $('selector').select();
  } else if (event.key === 'Escape' && subject && !(inBox && event.target.value)) {
    close();
  } else if (event.key === 'Escape') {
    actions.select('');
  }
});

window.addEventListener('hashchange', readURL);
steerMap($('map'));
readURL();
health.start('health', {}, 1000);
pending.start('pending', {}, 1000);
violations.start('violations', {}, 1000);
drawMap();
drawPanels();
