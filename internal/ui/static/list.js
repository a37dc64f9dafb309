// The nodes, groups and pods behind a search or a total.

import { h } from './dom.js';
import { counted } from './format.js';
import { lengthOf, moreButton } from './more.js';
import { groupLink, heading, nodeLink, nodeTroubles, podLink, podState } from './parts.js';

const titles = new Map(Object.entries({
  all: 'All that matches',
  lost: 'Lost nodes',
  cordoned: 'Cordoned nodes',
  draining: 'Draining nodes',
  undrained: 'Cordoned nodes that are not empty',
  over: 'Nodes over capacity',
  placed: 'Placed pods',
  pending: 'Pending pods',
  lostPods: 'Pods on lost nodes',
  ready: 'Ready pods',
  unready: 'Pods that are not ready',
}));
const kinds = ['node', 'group', 'pod'];
const few = 25;

export const caption = 'List';
export const title = ({ name }) => titles.get(name) ?? 'No such list';

export function follow({ name }, selector, { details }) {
  details.follow('list', { only: name, selector, rows: Math.max(...kinds.map((kind) => lengthOf(`details ${kind}`, few))) });
}

export function overlay({ nodes }, { subject }) {
  const listed = new Set(nodes.rows.map((node) => node.name));
  return subject.name !== 'all' && ((name) => (listed.has(name) ? { class: 'chosen' } : undefined));
}

export function view({ nodes, groups, pods }, { address, actions }) {
  const table = (kind, { rows, total }, cells) => total > 0 && h('div', { key: kind },
    heading(counted(total, kind)),
    h('table', { class: 'list' }, h('tbody', {}, rows.slice(0, lengthOf(`details ${kind}`, few)).map((row) => {
      const [first, ...rest] = cells(row);
      return h('tr', { key: first.attributes.key }, h('th', { scope: 'row' }, first), rest.map((cell) => h('td', {}, cell)));
    }))),
    moreButton(`details ${kind}`, few, total, actions.redraw));
  return [
    address.selector && h('p', { key: 'search', class: 'quiet' }, 'Matching ', h('code', {}, address.selector)),
    nodes.total + groups.total + pods.total === 0 && h('p', { key: 'none', class: 'quiet' }, 'There are none.'),
    table('node', nodes, (node) => [nodeLink(node.name), h('span', { class: node.lost || node.over ? 'bad' : 'warn' }, nodeTroubles(node).join(', ')), counted(node.pods, 'pod')]),
    table('group', groups, (group) => [groupLink(group)]),
    table('pod', pods, (pod) => [podLink(pod), podState(pod), pod.node && nodeLink(pod.node)]),
  ];
}
