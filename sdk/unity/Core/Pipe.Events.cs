using System;
using System.Collections.Generic;
using System.Linq;
using System.Threading;
using System.Threading.Tasks;
using Culvert.Client;

namespace Culvert
{
    /// <summary>How a pipe's events reach the game.</summary>
    public sealed partial class Pipe
    {
        // They are kept apart, so that one that throws costs the others nothing.
        private volatile PipeHandler[] handlers = Array.Empty<PipeHandler>();

        /// <summary>
        /// Raised by <see cref="Poll(int)"/>, and never otherwise. Events wait while there is no handler. Past 4 MiB the oldest unreliable
        /// messages are dropped, and past 1 MiB reliable senders are slowed.
        /// </summary>
        public event PipeHandler Received
        {
            add => SetHandlers(list => list.Add(value));
            remove => SetHandlers(list => list.Remove(value));
        }

        /// <summary>Whether a later poll may have something to deliver. It needs the loop's lock.</summary>
        internal bool NeedsPolling => handlers.Length > 0 && (Membership.Error == null || Membership.Inbox.Count > 0);

        /// <summary>Delivers the events that are waiting, on the caller's thread, and returns how many. It never blocks.</summary>
        /// <exception cref="AggregateException">Handlers threw. Every event has still gone to every handler.</exception>
        public int Poll(int max = int.MaxValue)
        {
            List<Exception>? failures = null;
            int count = Poll(max, ref failures);
            return failures == null ? count : throw new AggregateException(failures);
        }

        /// <summary>
        /// For a program with no game loop: gives true once there is an event to poll, and false after the last.
        /// </summary>
        public Task<bool> WaitAsync(CancellationToken cancel = default)
        {
            using (loop.Enter())
            {
                return loop.WaitFor((out bool any) => (any = Membership.Inbox.Count > 0) || Membership.Error != null, cancel);
            }
        }

        internal int Poll(int max, ref List<Exception>? failures)
        {
            // What arrives meanwhile waits for the next call, so that a flood cannot hold up a frame.
            int count = 0;
            for (max = Math.Min(max, Inspect(m => m.Inbox.Count)); count < max && handlers is { Length: > 0 } present && TryTake(out var arrival); count++)
            {
                foreach (var handler in present)
                {
                    try
                    {
                        handler(new PipeEvent(arrival));
                    }
                    catch (Exception e)
                    {
                        (failures ??= new()).Add(e);
                    }
                }
                arrival.Data.Release();
            }
            return count;
        }

        private bool TryTake(out Arrival arrival)
        {
            using (loop.Inspect())
            {
                bool any = Membership.Inbox.Count > 0, wasFull = Membership.Inbox.IsFull;
                arrival = any ? Membership.Inbox.Pop() : default;
                Membership.Channel?.Receiver.Repay();
                if (wasFull && !Membership.Inbox.IsFull)
                {
                    loop.Changed(); // a reconnector may be waiting for this
                }
                return any;
            }
        }

        private void SetHandlers(Action<List<PipeHandler>> change)
        {
            using (loop.Inspect())
            {
                var list = handlers.ToList();
                change(list);
                handlers = list.Where(handler => handler != null).ToArray();
                client.UpdatePolled(this);
            }
        }
    }
}
