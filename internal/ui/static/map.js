// The nodes, in their domains.

import { colourOf } from './colours.js';
import { classes, h } from './dom.js';
import { compareNames, counted, number } from './format.js';

/** `overlay` returns what the open details add to a node: a class, a badge and a note. */
export function mapView({ data, error, orphaned }, overlay, actions) {
  if (error && !orphaned) return notice('The map cannot be drawn', error, h('a', { href: '.' }, 'Start again'));
  if (!data || data.loading) return notice('Reading the cluster…');
  if (data.root.nodes === 0) {
    return notice('No nodes yet', 'Register some, and they appear here at once.',
      h('code', {}, 'schedctl node add n1 n2 --label zone=a --capacity cpu=8'));
  }
  const size = data.root.nodes <= 150 ? 'large' : data.root.nodes <= 1200 ? 'medium' : 'small';
  const colours = [...data.legend, {}].map((entry) => colourOf(entry.selector, data.legend));
  return h('div', { class: `cluster ${size}` }, contents(data.root, [], { selecting: data.selecting, size, colours, overlay, actions }));
}

const notice = (title, text, extra) => h('div', { class: 'notice' }, h('h2', {}, title), text && h('p', {}, text), extra);

function contents(domain, path, context) {
  if (domain.tiles) {
    return h('div', { class: 'tiles' }, domain.tiles.sort((a, b) => compareNames(a.name, b.name)).map((tile) => tileView(tile, context)));
  }
  const parts = domain.domains.sort((a, b) => a.unlabeled - b.unlabeled || compareNames(a.value, b.value));
  return h('div', { class: 'domains' }, parts.map((part) => domainView(part, path, context)));
}

function domainView(domain, parents, context) {
  const key = domain.key.split('/').at(-1);
  const value = domain.value || '""';
  const prefix = domain.unlabeled ? `no ${key}` : !value.startsWith(key) && key; // not "zone zone-1"
  const path = [...parents, [prefix, !domain.unlabeled && value].filter(Boolean).join(' ')];
  const title = path.join(', ');
  const pods = context.selecting ? `${number(domain.matched)} of ${counted(domain.pods, 'pod')}` : counted(domain.pods, 'pod');
  const totals = `${counted(domain.nodes, 'node')} · ${pods}`;
  return h('div', { key: domain.selector, class: classes({ domain: true, outer: path.length === 1, leaf: domain.tiles, wide: domain.nodes > 100 }) },
    h('button', {
      key: `domain ${domain.selector}`,
      class: 'heading',
      tabindex: -1,
      title: `${title}: ${totals}. What if it fails?`,
      onclick: () => context.actions.openFailure(domain.selector, title),
    },
    prefix && h('span', { class: 'key' }, prefix),
    h('span', { class: 'value' }, !domain.unlabeled && value),
    h('span', { class: 'totals' }, path.length === 1 ? totals : pods),
    h('span', { class: 'what-if' }, 'What if it fails?')),
    contents(domain, path, context));
}

function tileView(tile, { selecting, size, colours, overlay, actions }) {
  const extra = overlay(tile.name) ?? {};
  const pods = selecting ? `${number(tile.matched)} of ${counted(tile.pods, 'pod')}` : counted(tile.pods, 'pod');
  const load = tile.resource && `${Math.round(tile.load)}%`;
  const state = tile.lost ? 'lost' : tile.cordoned && 'cordoned';
  const facts = [pods, load && `${load} of ${tile.resource}`, tile.lost && 'lost', tile.cordoned && 'cordoned', extra.note];
  return h('button', {
    key: `node ${tile.name}`,
    class: classes({
      tile: true,
      lost: tile.lost,
      cordoned: tile.cordoned,
      over: tile.load > 100,
      matched: selecting && tile.matched > 0,
      faded: selecting && tile.matched === 0,
      [extra.class]: extra.class,
    }),
    tabindex: -1,
    title: `${tile.name}: ${facts.filter(Boolean).join(', ')}`,
    '--fill': fill(tile, colours, size === 'large' ? 2 : 16, selecting && size !== 'large'),
    onclick: () => actions.openNode(tile.name),
  }, size === 'large' && [
    h('span', { class: 'name' }, tile.name),
    h('span', { class: 'load' }, extra.badge ?? load),
    h('span', { class: 'bar' }),
    h('span', { class: 'pods' }, pods),
    h('span', { class: 'state' }, state),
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
