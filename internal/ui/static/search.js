// What the box has found.

import { h } from './dom.js';
import { counted, number, qualified } from './format.js';
import { groupLink, link, nodeLink, podChip } from './parts.js';

const totalOf = ({ nodes, groups, pods }) => nodes.total + groups.total + pods.total;

export function matchesView(map) {
  if (map?.searchError) return h('p', { class: 'bad' }, map.searchError);
  if (!map?.found || totalOf(map.found) > 0) return [];
  const { suggestion } = map.found;
  return h('p', {}, 'No node, pod or group matches.', suggestion && [' Did you mean ', link('meant', { selector: suggestion }, {}, suggestion), '?']);
}

export function foundView(map) {
  if (!map?.found) return [];
  const { nodes, groups, pods, nodeSelector } = map.found;
  const row = (noun, { rows, total }, chip, note) => total > 0 && h('div', { key: noun, class: 'finds' },
    h('b', {}, counted(total, noun)),
    h('div', { class: 'chips' }, rows.map(chip), total > rows.length && link(`all ${noun}`, { list: 'all' }, { class: 'rest' }, `${number(total - rows.length)} more`), note));
  const places = [map.matchedNodes > 0 && `on ${counted(map.matchedNodes, 'node')}`, map.matchedPending > 0 && `${number(map.matchedPending)} pending`];
  return [
    row('node', nodes, (node) => nodeLink(node.name, { class: 'chip' }),
      nodeSelector && !map.namespaces && link('fail', { fail: nodeSelector }, { class: 'rest' }, nodes.total > 1 ? 'What if they fail?' : 'What if it fails?')),
    row('group', groups, (group) => groupLink(group, { class: 'chip' })),
    row('pod', pods, (pod) => podChip(pod), h('span', { key: 'places', class: 'rest quiet' }, places.filter(Boolean).join(', '))),
  ];
}

/** Returns the changes to the address that Enter makes: the one thing that was meant, or else the list of all. */
export function meantBy({ found }) {
  if (!found) return undefined;
  if (found.best === 'node') return { node: found.nodes.rows[0].name };
  if (found.best) return { [found.best]: qualified(found[`${found.best}s`].rows[0]) };
  if (totalOf(found) > 0) return { list: 'all' };
  return found.suggestion ? { selector: found.suggestion } : undefined;
}
