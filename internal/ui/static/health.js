// The top of the page, and the members.

import { classes, h } from './dom.js';
import { number } from './format.js';

export function totalsView(map, violations, actions) {
  if (!map || map.loading) return [];
  const words = (n, one, many) => [h('b', {}, number(n)), ' ', n === 1 ? one : many];
  const total = (n, one, many, tone) => h('span', { class: n > 0 && tone }, words(n, one, many));
  const finder = (state, tone, one, many) => map[state] > 0 &&
    h('button', { key: state, class: tone, title: `Go to the next ${state} node`, onclick: () => actions.findNext(state) }, words(map[state], one, many));
  return [
    total(map.root.nodes, 'node', 'nodes'),
    total(map.root.pods, 'pod placed', 'pods placed'),
    map.lostPods > 0 && total(map.lostPods, 'on a lost node', 'on lost nodes', 'bad'),
    total(map.pending, 'pending', 'pending', 'warn'),
    violations && total(violations.total, 'violation', 'violations', 'bad'),
    finder('lost', 'bad', 'node lost', 'nodes lost'),
    finder('cordoned', 'warn', 'cordoned', 'cordoned'),
  ];
}

const states = {
  connecting: ['', 'Connecting'],
  live: ['good', 'Live'],
  leaderless: ['warn', 'No leader'],
  lost: ['bad', 'Disconnected'],
};

export function connectionView(state) {
  const [tone, text] = states[state];
  return h('span', { class: `pill ${tone}` }, h('i', { class: 'dot' }), text);
}

export function bannersView({ data, error, orphaned }) {
  const banner = (tone, title, text) => h('p', { class: tone }, h('b', {}, title), ' ', text);
  if (orphaned) return banner('bad', 'Lost the dashboard.', `${error} This is the last known state.`);
  return [
    data?.state === 'lost' && banner('bad', 'Lost the cluster.', 'This is the last known state. The page catches up when a member answers.'),
    data?.state === 'leaderless' && banner('warn', 'The cluster has no leader.', 'Nothing changes until a majority of its members is running.'),
    data?.status?.paused && banner('warn', 'The cluster is paused.', 'Nothing expires and no pod is moved until “schedctl cluster resume”.'),
    data?.status?.alarms.map((alarm) => banner('bad', alarm.member ? `Alarm on ${alarm.member}:` : 'Alarm:', alarm.message)),
  ];
}

export function membersView(health) {
  const members = health?.status?.members;
  const healthy = members?.filter((member) => member.reachable && !member.problem).length;
  return [
    h('h2', {}, 'Members', members && h('span', { class: `pill ${healthy === members.length ? 'good' : 'bad'}` }, `${healthy} of ${members.length} healthy`)),
    health?.problem && h('p', { class: 'quiet' }, `No member in --servers answers: ${health.problem}`),
    h('ul', { class: 'members' }, members?.map(memberView)),
  ];
}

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
