// The counts at the top of the page. Each leads to what it counts.

import { h } from './dom.js';
import { number } from './format.js';
import { link } from './parts.js';

export function totalsView(map, violations) {
  if (!map) return [];
  const { placed, ready, unready, lostPods, pending, rolling, stalled, lost, draining, cordoned, over } = map.totals;
  const total = (changes, n, tone, one, many = one) => link(many, changes, { class: n > 0 && tone }, h('b', {}, number(n)), ' ', n === 1 ? one : many);
  const ifAny = (changes, n, ...rest) => n > 0 && total(changes, n, ...rest);
  // The totals ignore the search, and so must their lists.
  const list = (name) => ({ selector: undefined, list: name });
  return [
    total({ at: 'nodes' }, map.root.nodes, undefined, 'node', 'nodes'),
    total(list('placed'), placed, undefined, 'pod placed', 'pods placed'),
    ifAny(list('ready'), ready, undefined, 'ready'),
    ifAny(list('unready'), unready, 'warn', 'not ready'),
    ifAny(list('lostPods'), lostPods, 'bad', 'on a lost node', 'on lost nodes'),
    total({ at: 'queue' }, pending, 'warn', 'pending'),
    violations && total({ at: 'violations' }, violations.total, 'bad', 'violation', 'violations'),
    ifAny({ at: 'rollouts' }, rolling, undefined, 'rollout', 'rollouts'),
    ifAny({ at: 'rollouts' }, stalled, 'bad', 'rollout stalled', 'rollouts stalled'),
    ifAny(list('lost'), lost, 'bad', 'node lost', 'nodes lost'),
    ifAny(list('over'), over, 'bad', 'over capacity'),
    ifAny({ at: 'drains' }, draining, 'warn', 'draining'),
    ifAny(list('cordoned'), cordoned, 'warn', 'cordoned'),
  ];
}
