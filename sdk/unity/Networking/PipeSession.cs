using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Linq;
using System.Threading;
using System.Threading.Tasks;

namespace Culvert.Networking
{
    /// <summary>The pipes of all the player objects in one program, which share one client. Use it from the main thread only.</summary>
    public sealed class PipeSession : IDisposable
    {
        // An issuer that the game wrote may need the main thread, and so never end while that waits.
        private static readonly TimeSpan DisposeTimeout = TimeSpan.FromSeconds(2);

        private readonly Stopwatch clock = Stopwatch.StartNew();
        private readonly CancellationTokenSource closing = new();
        private readonly List<RelayGroup> groups = new();
        private readonly List<Task> tasks = new();
        private readonly Action<Exception> log;

        // These are replaced and never changed, as a handler may add or remove a pipe, and other threads read the second.
        private PlayerPipe[] pipes = Array.Empty<PlayerPipe>();
        private volatile Joiner[] joiners = Array.Empty<Joiner>();
        private CulvertClient? client;
        private string? chosenMatch, madeMatch;
        private int requests;

        /// <summary>The log gets each failure, and whatever a handler throws.</summary>
        public PipeSession(Action<Exception> log) => this.log = log;

        /// <summary>Where the server gets tickets to relay pipes. Clients and direct pipes need none.</summary>
        public ITicketIssuer? Issuer { get; set; }

        /// <summary>
        /// On the server, the match that players are put in. Unless it is set, it is random, and changes once every player has lost its
        /// pipes, so that a mute cannot pass to whoever has the same id in the next game.
        /// </summary>
        public string Match
        {
            get => chosenMatch ?? (madeMatch ??= Guid.NewGuid().ToString("N"));
            set => chosenMatch = Names.Check(value, nameof(value));
        }

        /// <summary>How many messages came from a player who had no object here.</summary>
        public long DroppedWithNoObject { get; internal set; }

        internal CulvertClient Client => client ??= new CulvertClient(new ClientConfig { NewTicket = NewTicketAsync });

        internal double Now => clock.Elapsed.TotalSeconds;

        /// <summary>Gives an object a pipe through a relay, which it shares with every object that has one of that name.</summary>
        /// <exception cref="ArgumentException">The name cannot be used.</exception>
        public PlayerPipe Add(IPlayerObject player, RelaySettings settings)
        {
            string name = CheckName(player, settings.Name);
            if (groups.Find(other => other.Name == name) is not { } group)
            {
                groups.Add(group = new RelayGroup(this, name));
            }
            return Keep(new RelayPlayerPipe(this, player, group, settings));
        }

        /// <summary>Gives an object a pipe that its owner hosts, and every other player dials.</summary>
        /// <exception cref="ArgumentException">The name cannot be used.</exception>
        public PlayerPipe Add(IPlayerObject player, DirectSettings settings) => Keep(new DirectPlayerPipe(this, player, CheckName(player, settings.Name), settings));

        /// <summary>Follows the objects, asks for and hands out tickets, and raises events. Call it once a frame. It never blocks.</summary>
        public void Update()
        {
            foreach (var pipe in pipes)
            {
                pipe.Update();
            }
            bool anyMember = false, hadMember = false;
            for (int i = 0; i < groups.Count && !closing.IsCancellationRequested; i++)
            {
                hadMember |= groups[i].Tickets.Any;
                groups[i].Update();
                anyMember |= groups[i].Tickets.Any;
            }
            madeMatch = hadMember && !anyMember ? null : madeMatch;
            client?.Poll();
        }

        /// <summary>Leaves every pipe, and returns once none of the client's threads is left.</summary>
        public void Dispose()
        {
            Array.ForEach(pipes, pipe => pipe.Dispose());
            closing.Cancel();
            Task.WaitAny(new Task[] { Task.WhenAll(tasks) }, DisposeTimeout);
            client?.Dispose();
            client = null;
        }

        internal static CulvertException Failure(Exception e) => e as CulvertException ?? new CulvertException(Reasons.Unavailable, e.Message, e);

        internal void Log(Exception e) => log(e);

        internal int NextRequest() => ++requests;

        /// <summary>Starts work that disposing cancels and waits for. Even what it throws at once ends up in the task.</summary>
        internal Task<T> Start<T>(Func<CancellationToken, Task<T>> work)
        {
            async Task<T> RunAsync() => await work(closing.Token).ConfigureAwait(false);
            var task = RunAsync();
            tasks.RemoveAll(old => old.IsCompleted);
            tasks.Add(task);
            return task;
        }

        /// <summary>Disposes of whatever a task that nobody wants any more turns out to give.</summary>
        internal void Discard<T>(Task<T>? task)
            where T : IDisposable
        {
            if (task != null)
            {
                tasks.Add(task.ContinueWith(done => done.Result.Dispose(), default, TaskContinuationOptions.OnlyOnRanToCompletion, TaskScheduler.Default));
            }
        }

        internal void Remove(PlayerPipe pipe) => pipes = pipes.Where(other => other != pipe).ToArray();

        internal void Add(Joiner joiner) => joiners = joiners.Append(joiner).ToArray();

        internal void Remove(Joiner joiner) => joiners = joiners.Where(other => other != joiner).ToArray();

        private Task<Ticket> NewTicketAsync(Ticket old, CancellationToken cancel) =>
            Array.Find(joiners, joiner => joiner.Holds(old))?.RenewAsync() ?? throw new CulvertException(Reasons.Left, "the pipe's object has gone");

        private string CheckName(IPlayerObject player, string name)
        {
            _ = closing.IsCancellationRequested ? throw new ObjectDisposedException(nameof(PipeSession)) : Names.Check(name, nameof(name));
            return pipes.Any(pipe => pipe.PlayerObject == player && pipe.Name == name)
                ? throw new ArgumentException($"The object has two pipes named \"{name}\": give each a name of its own.")
                : name;
        }

        private PlayerPipe Keep(PlayerPipe pipe)
        {
            pipes = pipes.Append(pipe).ToArray();
            return pipe;
        }
    }
}
