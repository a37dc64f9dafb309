const numbers = new Intl.NumberFormat('en', { maximumFractionDigits: 3 });

// Intl is slow enough to notice on thousands of nodes.
export const number = (n) => (Number.isInteger(n) && n < 1000 ? String(n) : numbers.format(n));

export const counted = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;

export const qualified = ({ namespace, name }) => (namespace === 'default' ? name : `${namespace}/${name}`);

/** Orders names as people count, with n9 before n10. */
export const compareNames = new Intl.Collator('en', { numeric: true }).compare;

/** Rounds a large amount to one decimal of its largest unit. */
export function amount(value, inBytes) {
  const [base, least, units] = inBytes ? [1024, 1024, ['Ki', 'Mi', 'Gi', 'Ti', 'Pi']] : [1000, 100000, ['k', 'M', 'G', 'T', 'P']];
  if (value < least) return number(value);
  const power = Math.min(Math.floor(Math.log2(value) / Math.log2(base)), units.length);
  return number(Math.round((value / base ** power) * 10) / 10) + units[power - 1];
}

export const percent = (share) => (share > 0 && share < 0.01 ? '<1%' : `${Math.round(100 * share)}%`);

const moments = new Intl.DateTimeFormat('en', { month: 'short', day: 'numeric', hour: '2-digit', minute: '2-digit', second: '2-digit', hourCycle: 'h23', timeZoneName: 'short' });

export const moment = (timestamp) => moments.format(new Date(timestamp));

export function age(timestamp) {
  const minutes = Math.floor((Date.now() - new Date(timestamp)) / 60000);
  if (minutes < 1) return 'under a minute';
  if (minutes < 120) return counted(minutes, 'minute');
  return minutes < 48 * 60 ? counted(Math.floor(minutes / 60), 'hour') : counted(Math.floor(minutes / (24 * 60)), 'day');
}

/** Says what a waiting pod holds, or nothing. */
export function holding(queue) {
  if (!queue?.heldNodeCount) return '';
  const named = queue.heldNodes.slice(0, 3);
  const more = queue.heldNodeCount - named.length;
  return `Holds room on ${named.join(', ')}${more > 0 ? ` and ${number(more)} more` : ''}${queue.startTime ? `, and starts by ${moment(queue.startTime)}` : ''}.`;
}
