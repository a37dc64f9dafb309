// The nodes, in their domains.

import { noSubject } from './address.js';
import { colourOf } from './colours.js';
import { classes, h } from './dom.js';
import { compareNames, counted, number } from './format.js';
import { nodeTroubles } from './parts.js';

/** Each of the `overlays` returns what an open pane adds to a node: a class, a badge and a note. */
export function mapView({ data, error, orphaned }, overlays, actions) {
  if (error && !orphaned) return notice('The map cannot be drawn', error, h('a', { href: '.' }, 'Start again'));
  if (!data) return notice('Reading the cluster…');
  if (data.root.nodes === 0) {
    return notice('No nodes yet', 'Register some, and they appear here at once.',
      h('code', {}, 'schedctl node add n1 n2 --label zone=a --capacity cpu=8'));
  }
  const size = data.root.nodes <= 150 ? 'large' : data.root.nodes <= 1200 ? 'medium' : 'small';
  const colours = [...data.legend, {}].map((entry) => colourOf(entry.selector, data.legend));
  const context = { searching: Boolean(data.found), simulates: !data.namespaces, size, colours, overlays, actions };
  return h('div', { class: `cluster ${size}` }, contents(data.root, [], context));
}

/** Scrolls the map, and nothing around it, to the first tile that `css` selects. Returns whether there is one. */
export function scrollToTile(map, css) {
  const tile = map.querySelector(`.tile:is(${css})`)?.getBoundingClientRect();
  const frame = map.getBoundingClientRect();
  if (tile && (tile.top < frame.top || tile.bottom > frame.bottom)) map.scrollTop += tile.top - frame.top - frame.height / 2;
  return Boolean(tile);
}

/** Returns a name such as "zone a, rack r1" for the nodes of a selector, or else the selector. */
export function titleOfNodes(selector, map) {
  const search = (domain, path) =>
    (domain.selector === selector ? path.join(', ') : domain.domains?.map((part) => search(part, [...path, nameOf(part).filter(Boolean).join(' ')])).find(Boolean));
  return (map && search(map.root, [])) || selector.replace(/^\.name=(?=[\w.@:-]+$)/, 'node ');
}

/** Returns the two parts of a domain's name. */
function nameOf({ key, value, unlabeled }) {
  const short = key.split('/').at(-1);
  return unlabeled ? [`no ${short}`] : [!value.startsWith(short) && short, value || '""']; // not "zone zone-1"
}

const notice = (title, text, extra) => h('div', { class: 'notice' }, h('h2', {}, title), text && h('p', {}, text), extra);

function contents(domain, path, context) {
  if (domain.tiles) {
    return h('div', { class: 'tiles' }, domain.tiles.map((tile) => tileView(tile, context)));
  }
  const parts = domain.domains.sort((a, b) => a.unlabeled - b.unlabeled || compareNames(a.value, b.value));
  return h('div', { class: 'domains' }, parts.map((part) => domainView(part, path, context)));
}

const podsOf = ({ matched, pods }, searching) => (searching && matched > 0 ? `${number(matched)} of ${counted(pods, 'pod')}` : counted(pods, 'pod'));

function domainView(domain, parents, context) {
  const [prefix, value] = nameOf(domain);
  const path = [...parents, [prefix, value].filter(Boolean).join(' ')];
  const pods = podsOf(domain, context.searching);
  const totals = `${counted(domain.nodes, 'node')} · ${pods}`;
  const offer = context.simulates ? 'What if it fails?' : 'List its nodes';
  return h('div', { key: domain.selector, class: classes({ domain: true, outer: path.length === 1, leaf: domain.tiles, wide: domain.nodes > 100 }) },
    h('button', {
      key: `domain ${domain.selector}`,
      class: 'heading',
      tabindex: -1,
      title: `${path.join(', ')}: ${totals}. ${offer}`,
      onclick: () => context.actions.go(context.simulates ? { ...noSubject, fail: domain.selector } : { selector: domain.selector, list: 'all' }),
    },
    h('span', { class: 'label' }, prefix && h('span', { class: 'key' }, prefix, ' '), h('span', { class: 'value' }, value)),
    h('span', { class: 'aside' }, h('span', { class: 'totals' }, path.length === 1 ? totals : pods), h('span', { class: 'what-if' }, offer))),
    contents(domain, path, context));
}

function tileView(tile, { searching, size, colours, overlays, actions }) {
  const extras = overlays.map((overlay) => overlay(tile.name)).filter(Boolean);
  const pods = podsOf(tile, searching);
  const load = tile.resource && `${Math.round(tile.load)}%`;
  const troubles = [...nodeTroubles(tile), tile.unready && `${number(tile.unready)} not ready`].filter(Boolean);
  const facts = [pods, load && `${load} of ${tile.resource}`, ...troubles, ...extras.map((extra) => extra.note)];
  const states = classes({
    tile: true,
    lost: tile.lost,
    cordoned: tile.cordoned,
    draining: tile.draining,
    over: tile.over,
    unready: tile.unready,
    found: tile.found,
    matched: searching && tile.matched > 0,
    faded: searching && tile.matched === 0 && !tile.found,
  });
  return h('button', {
    key: `node ${tile.name}`,
    class: [states, ...extras.map((extra) => extra.class)].join(' '),
    tabindex: -1,
    title: `${tile.name}: ${facts.filter(Boolean).join(', ')}`,
    '--fill': fill(tile, colours, size === 'large' ? 2 : 16, searching && size !== 'large'),
    onclick: () => actions.go({ node: tile.name }),
  }, size === 'large' && [
    h('span', { class: 'line' }, h('span', { class: 'name' }, tile.name), h('span', { class: 'load' }, extras.find((extra) => extra.badge)?.badge ?? load)),
    h('span', { class: 'bar' }),
    h('span', { class: 'line' }, h('span', { class: 'pods' }, pods), h('span', { class: 'state' }, troubles[0])),
  ]);
}

/**
 * Returns the stops of a gradient: a slice for each colour, and then the pods that
 * do not match. Slices thinner than `least` are widened, and a tile that is too small to
 * show a few matches is `magnified`, so that they fill it.
 */
function fill({ slices = [], load }, colours, least, magnified) {
  const widths = slices.map(([, share]) => Math.max(share, least));
  const total = widths.reduce((sum, width) => sum + width, 0);
  const matched = slices.reduce((sum, [, share]) => sum + share, 0);
  const room = magnified ? 100 : Math.min(100, Math.max(matched, Math.min(least * slices.length, 12)));
  let end = 0;
  const stops = slices.map(([colour], i) => `${colours[colour]} 0 ${(end += (widths[i] * room) / total).toFixed(1)}%`);
  return [...stops, `var(--unmatched) 0 ${load}%`, 'var(--track) 0'].join(',');
}
