// The lists of pending pods and of violations.

import { h } from './dom.js';
import { compareNames, holding, number, qualified } from './format.js';

export const pendingView = (feed, actions) =>
  section(feed, actions, { name: 'pending', title: 'Pending', tone: 'warn', none: 'No pod is waiting for a node.', all: 'schedctl get pods -A --pending' });

export const violationsView = (feed, actions) =>
  section(feed, actions, { name: 'violations', title: 'Violations', tone: 'bad', none: 'Every placed pod keeps its rules.', all: 'schedctl audit' });

function section({ data, error }, actions, { name, title, tone, none, all }) {
  return [
    h('h2', {}, title,
      data?.total > 0 && h('span', { class: `pill ${tone}` }, number(data.total)),
      data?.lags && h('button', {
        key: 'check', class: 'link', title: 'The cluster has changed since this was checked', onclick: () => actions.checkNow(name),
      }, 'Check again')),
    error && h('p', { key: 'error', class: 'quiet' }, `Cannot check: ${error}`),
    !error && !data?.total && h('p', { key: 'none', class: 'quiet' }, data ? none : 'Checking…'),
    data?.total > 0 && podList(data, all, actions),
  ];
}

/** Lists pods under their reasons, since the pods of a group tend to share one. */
export function podList({ pods, total }, command, actions) {
  const byReason = new Map();
  for (const pod of pods.toSorted((a, b) => compareNames(qualified(a), qualified(b)))) {
    const reason = [pod.reason, holding(pod.queue)].filter(Boolean).join('. ');
    byReason.set(reason, [...(byReason.get(reason) ?? []), pod]);
  }
  return h('ul', { key: 'pods', class: 'problems' },
    [...byReason].map(([reason, alike]) =>
      h('li', { key: qualified(alike[0]) }, h('div', { class: 'chips' }, alike.map((pod) => podButton(pod, actions))), h('p', {}, reason))),
    total > pods.length && h('li', { key: ' more', class: 'quiet' }, `${number(total - pods.length)} more: `, h('code', {}, command)));
}

export function podButton(pod, actions, swatch) {
  return h('button', { key: `pod ${qualified(pod)}`, class: pod.matched === false ? 'chip faded' : 'chip', onclick: () => actions.openPod(pod) },
    swatch, h('span', {}, qualified(pod)),
    pod.queue?.position > 0 && h('small', { title: 'Its place in line' }, `#${number(pod.queue.position)}`));
}
