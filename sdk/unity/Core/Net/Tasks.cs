using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Net.Sockets;
using System.Net.WebSockets;
using System.Security.Authentication;
using System.Threading;
using System.Threading.Tasks;

namespace Culvert.Net
{
    /// <summary>What .NET Standard lacks for tasks that wait on a network.</summary>
    internal static class Tasks
    {
        // It covers a handshake across an ocean.
        private static readonly TimeSpan HeadStart = TimeSpan.FromMilliseconds(300);

        /// <summary>Whether it is how a socket, or a layer over one, fails or reports being closed. Runtimes differ in that.</summary>
        public static bool IsNetworkFailure(Exception e) => e is IOException or SocketException or WebSocketException or AuthenticationException
            or InvalidOperationException or OperationCanceledException;

        /// <summary>Cancels from the thread pool, since callbacks must not run under a loop's lock.</summary>
        public static void CancelSoon(this CancellationTokenSource source) => Task.Run(source.Cancel);

        /// <summary>Stops waiting for a task that cannot be cancelled.</summary>
        public static async Task<T> OrCancel<T>(this Task<T> task, CancellationToken cancel)
        {
            using var waiting = CancellationTokenSource.CreateLinkedTokenSource(cancel);
            await Task.WhenAny(task, Task.Delay(Timeout.Infinite, waiting.Token)).ConfigureAwait(false);
            waiting.Cancel();
            return task.IsCompleted ? await task.ConfigureAwait(false) : throw new OperationCanceledException(cancel);
        }

        /// <summary>
        /// Returns the first connection to be made. Each try starts when the one before has failed or had its head start. It returns
        /// only when every try has, and fails with the most telling of their errors.
        /// </summary>
        public static async Task<T> RaceAsync<TWay, T>(IEnumerable<TWay> ways, Func<TWay, CancellationToken, Task<T>> connect, CancellationToken cancel)
            where T : class, IDisposable
        {
            using var racing = CancellationTokenSource.CreateLinkedTokenSource(cancel);
            var waiting = new Queue<TWay>(ways);
            var running = new List<Task>();
            var failures = new List<Exception>();
            T? winner = null;
            while (waiting.Count + running.Count > 0)
            {
                if (waiting.Count > 0)
                {
                    running.Add(connect(waiting.Dequeue(), racing.Token));
                }
                var first = await Task.WhenAny(waiting.Count > 0 ? running.Append(Task.Delay(HeadStart, racing.Token)) : running).ConfigureAwait(false);
                try
                {
                    if (running.Remove(first) && await ((Task<T>)first).ConfigureAwait(false) is var connected)
                    {
                        (winner == null ? null : connected)?.Dispose();
                        winner ??= connected;
                        waiting.Clear();
                        racing.Cancel();
                    }
                }
                catch (Exception e) when (e is CulvertException || IsNetworkFailure(e))
                {
                    failures.Add(e);
                }
            }
            return winner ?? throw failures.OrderBy(e => e is CulvertException ? 0 : e is OperationCanceledException ? 2 : 1).First();
        }
    }
}
