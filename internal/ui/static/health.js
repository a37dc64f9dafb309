// Whether the page is current, and the members.

import { classes, h } from './dom.js';
import { number } from './format.js';
import { link, pill } from './parts.js';

const states = {
  connecting: ['', 'Connecting'],
  live: ['good', 'Live'],
  behind: ['warn', 'Behind'],
  leaderless: ['warn', 'No leader'],
  lost: ['bad', 'Disconnected'],
};

export function connectionView(state) {
  const [tone, text] = states[state];
  return link('members', { at: 'members' }, { class: `pill ${tone}` }, h('i', { class: 'dot' }), text);
}

export function bannersView({ data, error, orphaned }, map) {
  const banner = (tone, title, text) => h('p', { class: tone }, h('b', {}, title), ' ', text);
  if (orphaned) return banner('bad', 'Lost the dashboard.', `${error} This is the last known state.`);
  return [
    data?.state === 'lost' && banner('bad', 'Lost the cluster.', 'This is the last known state. The page catches up when a member answers.'),
    data?.state === 'behind' && banner('warn', 'The page is out of date.', `${data.problem} This is the last known state.`),
    data?.state === 'leaderless' && banner('warn', 'The cluster has no leader.', 'Nothing changes until a majority of its members is running.'),
    data?.status?.paused && banner('warn', 'The cluster is paused.', 'Nothing expires and no pod is moved until “schedctl cluster resume”.'),
    data?.status?.alarms.map((alarm) => banner('bad', alarm.member ? `Alarm on ${alarm.member}:` : 'Alarm:', alarm.message)),
    map?.namespaces && banner('note', 'A writer’s view.', `It shows every node, and the pods and groups of ${map.namespaces.join(', ')}.`),
  ];
}

export function membersView(health, state) {
  const members = health?.status?.members;
  const healthy = members?.filter((member) => member.reachable && !member.problem).length;
  const known = state !== 'lost';
  return [
    h('h2', {}, 'Members', members && (known ? pill(healthy === members.length ? 'good' : 'bad', `${healthy} of ${members.length} healthy`) : pill('bad', 'unknown'))),
    health?.state === 'lost' && h('p', { class: 'quiet' }, `No member answers: ${health.problem}`),
    h('ul', { class: 'members' }, members?.map((member) => (known ? memberView(member) : unknownMemberView(member)))),
  ];
}

const unknownMemberView = ({ name, address }) =>
  h('li', { key: name }, h('i', { class: 'dot quiet' }), h('b', {}, name), h('span', { class: 'address' }, address));

// Healthy followers are a few entries behind whenever calls are in flight.
const usualLag = 10;

function memberView(member) {
  const role = !member.reachable ? 'unreachable' : !member.voter ? 'joining' : member.leader ? 'leader' : 'follower';
  return h('li', { key: member.name, title: member.version },
    h('i', { class: classes({ dot: true, good: member.reachable && !member.problem, bad: !member.reachable || member.problem }) }),
    h('b', {}, member.name),
    h('span', { class: 'address' }, member.address),
    h('span', {}, role, Number(member.lag) > usualLag && `, ${number(member.lag)} behind`),
    member.problem && h('p', { class: 'bad' }, member.problem));
}
