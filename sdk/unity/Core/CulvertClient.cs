using System;
using System.Collections.Generic;
using System.Linq;
using System.Threading;
using System.Threading.Tasks;
using Culvert.Client;
using Culvert.Engine;
using Culvert.Net;

namespace Culvert
{
    /// <summary>
    /// A player's side of Culvert. It turns tickets into pipes, shares one connection among the pipes on a relay, and gets them back
    /// after a lost connection or a dead relay. All that goes on in the background, and only events wait for <see cref="Poll"/>.
    /// </summary>
    public sealed partial class CulvertClient : IDisposable
    {
        private readonly ConnectionPool pool;
        private readonly List<Pipe> pipes = new();
        private readonly CancellationTokenSource disposing = new();
        private volatile Pipe[] polled = Array.Empty<Pipe>();
        private bool disposed;

        /// <summary>Makes a client, which connects at the first join.</summary>
        public CulvertClient(ClientConfig? config = null)
            : this(new SystemNetwork(), config ?? new ClientConfig())
        {
        }

        internal CulvertClient(INetwork network, ClientConfig config) => pool = new ConnectionPool(network, config);

        internal INetwork Network => pool.Network;

        /// <summary>Spends a ticket and returns its pipe, with the roster known. Cancelling ends the join alone.</summary>
        /// <exception cref="CulvertException">The ticket was refused, or its relay cannot be reached.</exception>
        public Task<Pipe> JoinAsync(Ticket ticket, CancellationToken cancel = default) =>
            JoinAsync(ticket ?? throw new ArgumentNullException(nameof(ticket)), null, cancel);

        /// <summary>Polls each of its pipes, and returns how many events they delivered. Call it once a frame.</summary>
        /// <exception cref="AggregateException">Handlers threw. Every event has still gone to every handler.</exception>
        public int Poll()
        {
            List<Exception>? failures = null;
            int count = 0;
            foreach (var pipe in polled)
            {
                count += pipe.Poll(int.MaxValue, ref failures);
                using (Network.Loop.Inspect())
                {
                    if (!pipe.NeedsPolling)
                    {
                        UpdatePolled(pipe);
                    }
                }
            }
            return failures == null ? count : throw new AggregateException(failures);
        }

        /// <summary>
        /// Leaves every pipe, and returns once none of the client's threads is left. That takes about a round trip, or 2.5 s if the relay
        /// does not answer.
        /// </summary>
        public void Dispose()
        {
            var leaving = Leave();
            disposing.Cancel();
            leaving.Wait();
            Network.Dispose();
        }

        internal Task<Pipe> JoinAsync(Ticket ticket, Func<Link, ITransport>? dial, CancellationToken cancel)
        {
            using (Network.Loop.Enter())
            {
                CheckOpen();
                if (cancel.IsCancellationRequested)
                {
                    return Task.FromCanceled<Pipe>(cancel);
                }
                var pipe = new Pipe(this, pool, ticket, dial);
                pipes.RemoveAll(old => old.Membership.Error != null);
                pipes.Add(pipe);
                return Network.Loop.WaitFor((out Pipe joined) => (joined = pipe).Membership.Established || (pipe.Membership.Error is { } error ? throw error : false), cancel, pipe.Abort);
            }
        }

        /// <summary>Runs work on the thread pool. Disposing the client cancels it, and waits for it.</summary>
        internal Task<T> RunAsync<T>(Func<CancellationToken, Task<T>> work, CancellationToken cancel)
        {
            using (Network.Loop.Inspect())
            {
                CheckOpen();
                var running = Network.Workers.Track(Task.Run(async () =>
                {
                    using var either = CancellationTokenSource.CreateLinkedTokenSource(cancel, disposing.Token);
                    return await work(either.Token).ConfigureAwait(false);
                }));
                // The caller's code may dispose the client, so it must not run as part of the task that Dispose waits for.
                return running.ContinueWith(done => done, TaskScheduler.Default).Unwrap();
            }
        }

        internal Task Leave()
        {
            using (Network.Loop.Enter())
            {
                disposed = true;
                pipes.ForEach(pipe => pipe.Dispose());
                pipes.Clear();
                return Network.Loop.WaitUntil(() => Network.Loop.IsEmpty, default);
            }
        }

        internal void UpdatePolled(Pipe pipe) => polled = (pipe.NeedsPolling ? polled.Union(new[] { pipe }) : polled.Where(other => other != pipe)).ToArray();

        private void CheckOpen() => _ = disposed ? throw new ObjectDisposedException(nameof(CulvertClient)) : 0;
    }
}
