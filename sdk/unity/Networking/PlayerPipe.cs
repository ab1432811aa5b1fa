using System;
using System.Globalization;

namespace Culvert.Networking
{
    /// <summary>Takes a message. The sender is verified, and the data is valid until the handler returns.</summary>
    public delegate void DataHandler(ulong sender, ReadOnlySpan<byte> data);

    /// <summary>One pipe of one object in one program. Its owner broadcasts on it, and every other player's copy of it receives.</summary>
    public abstract class PlayerPipe : IDisposable
    {
        private readonly Handlers<DataHandler> dataHandlers = new();
        private readonly Handlers<PipeHandler> eventHandlers = new();
        private (ulong? Owner, ulong Id, ulong? Local, bool IsServer) state;
        private bool disposed;

        private protected PlayerPipe(PipeSession session, IPlayerObject player, string name)
        {
            (Session, PlayerObject, Name) = (session, player, name);
            player.ReceivedFromPlayer += OnFromPlayer;
            player.ReceivedFromServer += OnFromServer;
        }

        /// <summary>Raised for each message from the object's owner. It is never raised in the owner's own program.</summary>
        public event DataHandler DataReceived
        {
            add => dataHandlers.Add(value);
            remove => dataHandlers.Remove(value);
        }

        /// <summary>
        /// Raised for every event that concerns the object's owner, messages too. News of the pipe itself goes to the object that joined
        /// it: for a relay pipe, the local player's. A stream that is offered while there is no handler is refused.
        /// </summary>
        public event PipeHandler EventReceived
        {
            add => eventHandlers.Add(value);
            remove => eventHandlers.Remove(value);
        }

        /// <summary>The pipe's name.</summary>
        public string Name { get; }

        /// <summary>The player that owns the object, or null.</summary>
        public ulong? Owner => state.Owner;

        /// <summary>Whether the player in this program owns the object.</summary>
        public bool IsOwner => state.Owner != null && state.Owner == state.Local;

        /// <summary>This program's membership of the pipe, or null while it has none. Do not keep it, since it can be replaced.</summary>
        public abstract Pipe? Pipe { get; }

        /// <summary>Why this program has no membership, or null if it has one or has not yet failed to get it.</summary>
        public CulvertException? Error => LastFailure;

        internal PipeSession Session { get; }

        internal IPlayerObject PlayerObject { get; }

        internal string OwnerName { get; private set; } = "";

        private protected abstract CulvertException? LastFailure { get; }

        private protected ulong? LocalPlayer => state.Local;

        /// <summary>The name in a pipe of the player with this id.</summary>
        public static string NameOf(ulong player) => player.ToString(CultureInfo.InvariantCulture);

        /// <summary>Sends to every other player. It returns false, and sends nothing, before the pipe is joined and while muted.</summary>
        /// <exception cref="InvalidOperationException">Another player owns the object.</exception>
        /// <exception cref="CulvertException">The message is too large, or too much reliable data is waiting.</exception>
        public bool Broadcast(ReadOnlySpan<byte> data, Delivery delivery = Delivery.Reliable)
        {
            Refresh();
            if (Owner != null && !IsOwner)
            {
                throw new InvalidOperationException($"Only the object's owner can broadcast on \"{Name}\": check IsOwner first.");
            }
            if (!IsOwner || Pipe is not { CanSend: true } pipe)
            {
                return false;
            }
            try
            {
                pipe.Broadcast(data, delivery);
                return true;
            }
            catch (CulvertException) when (!pipe.CanSend)
            {
                return false; // it closed, or was muted, since the check
            }
        }

        /// <summary>Takes the pipe from the object.</summary>
        public void Dispose()
        {
            disposed = true;
            Refresh();
            PlayerObject.ReceivedFromPlayer -= OnFromPlayer;
            PlayerObject.ReceivedFromServer -= OnFromServer;
            Session.Remove(this);
            GC.SuppressFinalize(this);
        }

        internal virtual void Update() => Refresh();

        internal void Raise(PipeEvent e)
        {
            ulong owner = Owner.GetValueOrDefault();
            foreach (var handler in e.Kind == EventKind.Message ? dataHandlers.All : Array.Empty<DataHandler>())
            {
                try
                {
                    handler(owner, e.Data);
                }
                catch (Exception failure)
                {
                    Session.Log(failure);
                }
            }
            foreach (var handler in eventHandlers.All)
            {
                try
                {
                    handler(e);
                }
                catch (Exception failure)
                {
                    Session.Log(failure);
                }
            }
        }

        internal bool TakesStreams => eventHandlers.All.Length > 0;

        // A host talks to itself directly, since libraries differ in whether and when they would deliver that.
        internal void ToServer(Signal signal)
        {
            if (state.IsServer)
            {
                FromPlayer(state.Local!.Value, signal);
            }
            else
            {
                PlayerObject.SendToServer(signal.ToText(Name));
            }
        }

        internal void ToPlayer(ulong player, Signal signal)
        {
            if (player == state.Local)
            {
                FromServer(signal);
            }
            else if (PlayerObject.IsVisibleTo(player))
            {
                PlayerObject.SendToPlayer(player, signal.ToText(Name));
            }
        }

        internal bool IsVisibleTo(ulong player) => player == state.Local || PlayerObject.IsVisibleTo(player);

        private protected abstract void Attach();

        private protected abstract void Detach();

        private protected abstract void FromPlayer(ulong sender, Signal signal);

        private protected abstract void FromServer(Signal signal);

        // The state is read and not announced, because libraries differ in the order of spawning and giving ownership.
        private void Refresh()
        {
            var next = !disposed && PlayerObject.Owner is { } owner ? ((ulong?)owner, PlayerObject.Id, PlayerObject.LocalPlayer, PlayerObject.IsServer) : default;
            if (next == state)
            {
                return;
            }
            if (Owner != null)
            {
                Detach();
            }
            state = next;
            if (Owner != null)
            {
                OwnerName = NameOf(Owner.Value);
                Attach();
            }
        }

        private void OnFromPlayer(ulong sender, string message)
        {
            Refresh();
            if (state.IsServer && Signal.Parse(message, Name) is { } signal)
            {
                FromPlayer(sender, signal);
            }
        }

        // What reaches a host this way is a client's forgery.
        private void OnFromServer(string message)
        {
            Refresh();
            if (Owner != null && !state.IsServer && Signal.Parse(message, Name) is { } signal)
            {
                FromServer(signal);
            }
        }
    }
}
