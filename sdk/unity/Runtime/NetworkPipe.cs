using System;
using Culvert.Networking;
using UnityEngine;

namespace Culvert.Unity
{
    /// <summary>A pipe on a player prefab. The object's owner broadcasts, and this same component receives on every other player's machine.</summary>
    [DefaultExecutionOrder(-99)]
    public abstract class NetworkPipe : MonoBehaviour
    {
        private PlayerPipe? state;
        private bool started;

        /// <summary>Raised for each message from the object's owner, with its verified id. Copy any data that you keep.</summary>
        public event DataHandler onDataReceived
        {
            add => Use(Started(), pipe => pipe.DataReceived += value);
            remove => Use(state, pipe => pipe.DataReceived -= value);
        }

        /// <summary>Raised for every event that concerns the object's owner, messages too. See <see cref="PlayerPipe.EventReceived"/>.</summary>
        public event PipeHandler onEvent
        {
            add => Use(Started(), pipe => pipe.EventReceived += value);
            remove => Use(state, pipe => pipe.EventReceived -= value);
        }

        /// <summary>The player that owns the object, or null while it is not spawned.</summary>
        public ulong? Owner => state?.Owner;

        /// <summary>Whether the local player owns the object, and so may broadcast.</summary>
        public bool IsOwner => state?.IsOwner ?? false;

        /// <summary>Whether the local player has joined the pipe. It stays true through a reconnection.</summary>
        public bool IsConnected => Pipe != null;

        /// <summary>The local player's membership, for whispers, streams, files, blocks and statistics. Do not keep it, since it can be replaced.</summary>
        public Pipe? Pipe => state?.Pipe;

        /// <summary>Why the pipe is not connected, if that is known.</summary>
        public CulvertException? Error => state?.Error;

        /// <summary>Sends to every other player. It returns false, and sends nothing, before the pipe is connected and while muted.</summary>
        /// <remarks>It throws on another player's object, and for a message that is too large or too far behind.</remarks>
        public bool Broadcast(ReadOnlySpan<byte> data, Delivery channel = Delivery.Reliable) => state?.Broadcast(data, channel) ?? false;

        /// <summary>Adds the component's kind of pipe to the session.</summary>
        protected abstract PlayerPipe AddTo(PipeSession session, IPlayerObject player);

        /// <summary>Adds the pipe to the session.</summary>
        protected virtual void Awake() => Started();

        /// <summary>Takes the pipe from the object.</summary>
        protected virtual void OnDestroy()
        {
            state?.Dispose();

            // With scene reloading off, the next Play wakes this same component.
            (state, started) = (null, false);
        }

        private static void Use(PlayerPipe? pipe, Action<PlayerPipe> change)
        {
            if (pipe != null)
            {
                change(pipe);
            }
        }

        // Another component may add a handler before this one's Awake.
        private PlayerPipe? Started()
        {
            if (started)
            {
                return state;
            }
            started = true;
            if (!CulvertRuntime.IsSupported)
            {
                Debug.LogError(CulvertRuntime.WebGLUnsupported, this);
            }
            else if (GetComponentInParent<IPlayerObject>(true) is { } player)
            {
                state = AddTo(CulvertRuntime.Session, player);
            }
            else
            {
                Debug.LogError("A Culvert pipe needs an adapter on its object: add Netcode Pipe Adapter, PurrNet Pipe Adapter or your own IPlayerObject.", this);
            }
            return state;
        }
    }
}
