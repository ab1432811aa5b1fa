using System;
using Culvert.Networking;
using PurrNet;
using PurrNet.Modules;
using PurrNet.Packing;
using UnityEngine;

namespace Culvert.Unity
{
    /// <summary>Lets the pipes on a PurrNet prefab know their owner and get their tickets.</summary>
    [AddComponentMenu("Culvert/PurrNet Pipe Adapter")]
    [DisallowMultipleComponent]
    public class PurrNetPipeAdapter : NetworkIdentity, IPlayerObject
    {
        private PlayersManager? serverPlayers;

        /// <inheritdoc/>
        public event Action<ulong, string>? ReceivedFromPlayer;

        /// <inheritdoc/>
        public event Action<string>? ReceivedFromServer;

        // PurrNet can keep a player's objects after it disconnects, and those must not keep it in a pipe.
        ulong? IPlayerObject.Owner => hasConnectedOwner ? owner?.id.value : null;

        ulong IPlayerObject.Id => objectId;

        ulong? IPlayerObject.LocalPlayer => isClient ? localPlayer?.id.value : null;

        bool IPlayerObject.IsServer => isServer;

        bool IPlayerObject.IsVisibleTo(ulong player) => IsObserver(ToId(player));

        // This is no ServerRpc, whose sender is read from the packet. A broadcast's is looked up by its connection.
        void IPlayerObject.SendToServer(string message)
        {
            if (networkManager.TryGetModule<PlayersManager>(false, out var players))
            {
                players.SendToServer(new PurrNetSignal { Scene = sceneId, ObjectId = objectId, Message = message });
            }
        }

        void IPlayerObject.SendToPlayer(ulong player, string message) => SignalPlayer(ToId(player), message);

        /// <inheritdoc/>
        protected override void OnSpawned(bool asServer)
        {
            if (asServer && networkManager.TryGetModule<PlayersManager>(true, out var players))
            {
                (serverPlayers = players).Subscribe<PurrNetSignal>(OnSignal);
            }
        }

        /// <inheritdoc/>
        protected override void OnDespawned(bool asServer)
        {
            if (asServer)
            {
                serverPlayers?.Unsubscribe<PurrNetSignal>(OnSignal);
                serverPlayers = null;
            }
        }

        private static PlayerID ToId(ulong player) => new(new PackedULong(player), false);

        private void OnSignal(PlayerID sender, PurrNetSignal signal, bool asServer)
        {
            if (signal.Scene == sceneId && signal.ObjectId == objectId)
            {
                ReceivedFromPlayer?.Invoke(sender.id.value, signal.Message);
            }
        }

        [TargetRpc]
        private void SignalPlayer(PlayerID target, string message) => ReceivedFromServer?.Invoke(message);
    }
}
