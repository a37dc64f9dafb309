// The pods that wait, by team, and those that no longer hold. A reason comes before its pods, of which there may be many.

import { h } from './dom.js';
import { compareNames, counted, holding, number, percent, qualified } from './format.js';
import { lengthOf, moreButton } from './more.js';
import { leftOut, link, meter, pill, podLink, section } from './parts.js';

const fewPods = 6;
const fewReasons = 3;
const fewTeams = 6;

export const queueView = (feed, actions) =>
  section(feed, 'Queue', feed.data?.pending > 0 && pill('warn', `${number(feed.data.pending)} pending`), ({ pending, teams }) => {
    // A cluster that nobody shares has no teams to speak of.
    const shared = teams.total > 1 || teams.rows.some((team) => team.name !== 'default' || team.weight > 0 || team.quota.length > 0);
    return [
      pending === 0 && h('p', { key: 'none', class: 'quiet' }, 'No pod is waiting for a node.'),
      teams.rows.slice(0, lengthOf('queue teams', fewTeams)).map((team) => (shared || team.pending > 0) && teamView(team, shared, actions)),
      moreButton('queue teams', fewTeams, teams.rows.length, actions.redraw) ?? leftOut(teams, 'schedctl get namespaces'),
    ];
  });

function teamView({ name, selector, share, weight, quota, pending, read, reasons, holds }, shared, actions) {
  const key = `queue team ${name}`;
  const standing = [pending > 0 && `${number(pending)} pending`, `share ${percent(share)}`, weight > 0 && `weight ${number(weight)}`];
  const all = (text) => link(`pending ${name}`, { selector: shared ? selector : undefined, list: 'pending' }, { class: 'more' }, text);
  return h('div', { key, class: shared ? 'item team' : 'item' },
    shared && h('div', { class: 'title' }, link(key, { selector }, {}, name), h('small', { class: 'quiet' }, standing.filter(Boolean).join(' · '))),
    quota.map((resource) => meter(resource, `${resource.name} quota`)),
    reasons.rows.slice(0, lengthOf(key, fewReasons)).map(({ reason, pods }) => alikeView(`${key} ${reason}`, reason, pods, actions)),
    moreButton(key, fewReasons, reasons.rows.length, actions.redraw),
    holds.map((hold) => h('p', { key: `hold ${hold.name}`, class: 'hold' },
      podLink(hold), hold.others > 0 && ` and ${number(hold.others)} more of its set`, `: ${holding(hold.queue)}`)),
    read < pending && h('p', { key: 'read', class: 'quiet more' }, `These are the reasons and holds of the first ${counted(read, 'pod')} by name.`),
    pending > fewPods && all(`List all ${number(pending)}`));
}

function alikeView(key, reason, { rows, total }, actions) {
  return h('div', { key, class: 'alike' },
    h('p', { class: 'reason' }, total > 1 && h('b', {}, `${counted(total, 'pod')}: `), reason),
    h('div', { class: 'chips' }, rows.slice(0, lengthOf(key, fewPods)).map((pod) =>
      podLink(pod, { class: 'chip' }, undefined, pod.position > 0 && h('small', { title: 'Its place in line' }, `#${number(pod.position)}`))),
    total === rows.length && moreButton(key, fewPods, total, actions.redraw)));
}

export const violationsView = (feed, actions) =>
  section(feed, 'Violations', feed.data?.total > 0 && pill('bad', number(feed.data.total)), (list) => {
    const byReason = [...Map.groupBy(list.rows.toSorted((a, b) => compareNames(qualified(a), qualified(b))), (pod) => pod.reason)];
    return [
      list.total === 0 && h('p', { key: 'none', class: 'quiet' }, 'Every placed pod keeps its rules.'),
      byReason.slice(0, lengthOf('violations', fewReasons)).map(([reason, rows]) => alikeView(`violations ${reason}`, reason, { rows, total: rows.length }, actions)),
      moreButton('violations', fewReasons, byReason.length, actions.redraw),
      leftOut(list, 'schedctl audit'),
    ];
  });
