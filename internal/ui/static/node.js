// The details of a node.

import { noSubject } from './address.js';
import { h } from './dom.js';
import { drainProgress } from './drains.js';
import { counted, number } from './format.js';
import { lengthOf, moreButton } from './more.js';
import { annotations, facts, heading, leftOut, link, meter, origin, pairTags, podChip, podLink, tags, verdict } from './parts.js';
import { taskView } from './task.js';

const fewPods = 40;

export const caption = 'Node';
export const title = (subject) => subject.name;
export const overlay = ({ node }) => (name) => (name === node.name ? { class: 'chosen' } : undefined);

export function follow({ name }, selector, { details, history }) {
  details.follow('node', { name, selector });
  history.follow('history', { kind: 'Node', name });
}

export function view({ node, state, selector, resources, pods, outgoing }, { map, actions }) {
  return [
    state.lost && verdict('bad', 'Lost: it missed its heartbeats, and takes no pods.'),
    state.over && verdict('bad', `Over capacity: its pods ask for more ${state.over.join(' and ')} than it has.`),
    state.draining ? verdict('warn', `Draining: ${drainProgress(state)}.`) : state.cordoned && verdict('warn', 'Cordoned: its pods stay, and it takes no more.'),
    resources.map((resource) => meter(resource)),
    resources.length === 0 && h('p', { class: 'quiet' }, 'It declares no capacity, so the map fills it by its number of pods.'),
    facts([['Address', node.address || undefined], ['Heartbeat ttl', node.ttl], ...origin(node.status)]),
    pairTags('Labels', node.labels),
    annotations('Annotations', node.annotations),
    tags('Taints', node.taints.map(({ key, value, effect }) => `${key}${value && `=${value}`}:${effect}`)),
    heading([counted(state.pods, 'pod'), state.pods > pods.total && `, ${number(state.pods - pods.total)} of other namespaces`]),
    h('div', { key: 'pods', class: 'chips pods' }, pods.rows.slice(0, lengthOf('details pods', fewPods)).map((pod) => podChip(pod, map?.legend ?? []))),
    moreButton('details pods', fewPods, pods.rows.length, actions.redraw) ?? leftOut(pods, `schedctl get pods -A --node ${node.name}`),
    outgoing.total > 0 && h('div', { key: 'outgoing' },
      heading(counted(outgoing.total, 'outgoing task')),
      outgoing.rows.map((task) => taskView(task, podLink(task)))),
    !map?.namespaces && link('fail', { ...noSubject, fail: selector }, { class: 'action' }, 'What if this node fails?'),
  ];
}
