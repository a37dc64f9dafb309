// The details of a group, and the list of rollouts.

import { h } from './dom.js';
import { counted, moment, number, qualified } from './format.js';
import { lengthOf, moreButton } from './more.js';
import { annotations, facts, groupLink, heading, leftOut, link, origin, pairTags, pill, podChip, section, verdict } from './parts.js';

const fewPods = 20;
const fewRollouts = 3;

export const caption = 'Group';
export const title = qualified;

export function follow({ namespace, name }, _, { details, history }) {
  details.follow('group', { namespace, name });
  history.follow('history', { kind: 'Group', namespace, name });
}

export const overlay = ({ group, podsOn }) => (name) =>
  (Object.hasOwn(podsOn, name) ? { class: 'chosen', note: `${counted(podsOn[name], 'pod')} of ${qualified(group)}` } : undefined);

export function view({ group, versions, selector, pods, reported }, { map, actions }) {
  const { status, spec = {} } = group;
  const counts = [
    `${number(status.placed - status.lost)} of ${number(status.desired)} placed`,
    reported && `${number(status.ready)} ready`,
    ...['pending', 'outdated', 'lost', 'violating', 'succeeded'].map((name) => status[name] > 0 && `${number(status[name])} ${name}`),
  ];
  const short = status.pending + status.outdated > 0 || (reported && status.ready < status.desired && !status.finished);
  const tone = status.lost + status.violating > 0 ? 'bad' : short ? 'warn' : 'good';
  return [
    verdict(tone, status.deleting && 'Being deleted: ', status.finished && 'Finished: ', `${counts.filter(Boolean).join(', ')}.`),
    rolloutState(status) ? rolloutView(group, `Version ${status.version}`) : status.reason && h('p', { key: 'reason', class: 'reason' }, status.reason),
    facts([
      ['Size', group.each ? `${group.each.count ?? 1} per ${group.each.per.join(', ') || 'node'}` : counted(group.replicas ?? 0, 'replica')],
      ...origin(status),
      ['Completions', group.completions],
      ['Sticky', group.sticky && 'its pods move only by hand'],
      ['Nodes', spec.nodes ? h('code', {}, spec.nodes) : undefined],
      ['Command', spec.run && h('code', {}, spec.run.command.join(' '))],
    ]),
    pairTags('Labels', group.labels),
    annotations('Annotations', group.annotations),
    pairTags('Requests of each pod', spec.requests),
    pairTags('Labels of its pods', spec.labels),
    annotations('Annotations of its pods', spec.annotations),
    heading(counted(pods.total, 'pod')),
    h('div', { key: 'pods', class: 'chips pods' }, pods.rows.slice(0, lengthOf('details pods', fewPods)).map((pod) => podChip(pod, map?.legend ?? []))),
    moreButton('details pods', fewPods, pods.rows.length, actions.redraw) ??
      (pods.total > pods.rows.length && link('all', { selector, list: 'all' }, { class: 'more' }, `List all ${number(pods.total)}`)),
    versions.length > 1 && [heading('Versions'), h('table', { key: 'versions', class: 'list' }, h('tbody', {}, versions.toReversed().map((version) =>
      h('tr', {}, h('th', { scope: 'row' }, version.version), h('td', {}, versionState(version, status)), h('td', {}, version.createTime && moment(version.createTime))))))],
  ];
}

function versionState({ version, complete }, status) {
  if (version === status.version) return 'current';
  if (version === status.rolledBackFrom) return 'rolled back';
  return complete ? 'complete' : 'incomplete';
}

/** Returns a tone and a word, or nothing for a group whose rollout is over. */
function rolloutState({ stalled, paused, rolling, rolledBackFrom }) {
  if (stalled) return ['bad', 'stalled'];
  if (paused) return ['warn', 'paused'];
  if (rolledBackFrom > 0) return ['warn', rolling ? 'rolling back' : 'rolled back'];
  return rolling ? ['note', 'rolling'] : undefined;
}

function rolloutView({ namespace, name, status }, label) {
  const { desired, placed, pending, outdated, ready, reason, rolledBackFrom } = status;
  const [tone, state] = rolloutState(status) ?? ['good', 'rolled out'];
  const updated = placed + pending - outdated;
  return h('div', { key: `rollout ${qualified({ namespace, name })}`, class: 'item' },
    h('div', { class: 'title' }, h('span', {}, label), pill(tone, state)),
    h('div', { class: `meter ${state}` },
      h('span', {}, `${number(updated)} of ${number(desired)} updated`),
      h('span', {}, `${number(ready)} ready`, pending > 0 && `, ${number(pending)} pending`),
      h('i', { '--share': `${desired > 0 ? Math.min(100, (100 * updated) / desired) : 100}%` })),
    rolledBackFrom > 0 && h('p', { class: 'reason' }, `Version ${rolledBackFrom} failed, and was rolled back.`),
    reason && h('p', { class: 'reason' }, reason));
}

export const rolloutsView = (feed, actions) => feed.data?.total > 0 && section(feed, 'Rollouts', undefined, (list) => [
  list.rows.slice(0, lengthOf('rollouts', fewRollouts)).map((group) =>
    rolloutView(group, [groupLink(group), h('small', { class: 'quiet' }, ` version ${group.status.version}`)])),
  moreButton('rollouts', fewRollouts, list.rows.length, actions.redraw) ?? leftOut(list, 'schedctl get groups -A'),
]);
