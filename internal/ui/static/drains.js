// The cordoned nodes that are not yet empty, and what each waits for.

import { h } from './dom.js';
import { counted, number } from './format.js';
import { lengthOf, moreButton } from './more.js';
import { link, nodeLink, podLink, section } from './parts.js';
import { outgoingWords } from './task.js';

const few = 3;

export const drainProgress = ({ staying, leaving, outgoing }) => [
  staying && `${counted(staying, 'pod')} ${staying === 1 ? 'stays' : 'stay'}`,
  leaving && `${counted(leaving, 'pod')} to move`,
  outgoing && `${counted(outgoing, 'task')} to stop`,
].filter(Boolean).join(', ');

export const drainsView = (feed, actions) => feed.data?.total > 0 && section(feed, 'Draining', undefined, ({ rows, total }) => [
  rows.slice(0, lengthOf('drains', few)).map((drain) => h('div', { key: drain.name, class: 'item' },
    h('div', { class: 'title' }, nodeLink(drain.name), h('small', { class: drain.staying ? 'warn' : 'quiet' }, drainProgress(drain))),
    drain.stays && h('p', { key: 'stays', class: 'reason' }, 'No move is planned for ', podLink(drain.stays), drain.staying > 1 && ` and ${number(drain.staying - 1)} more`, '. ',
      h('code', {}, `schedctl node drain ${drain.name} --dry-run`), ' says what could move.'),
    drain.task && h('p', { key: 'task', class: drain.task.overdue ? 'reason bad' : 'reason' }, 'The task of ', podLink(drain.task), ` ${outgoingWords(drain.task)}.`),
    drain.pod && h('p', { key: 'pod', class: 'reason' }, podLink(drain.pod), `: ${drain.reason}`))),
  moreButton('drains', few, rows.length, actions.redraw) ??
    (total > rows.length && link('all', { selector: undefined, list: 'undrained' }, { class: 'more' }, `List all ${number(total)}`)),
]);
